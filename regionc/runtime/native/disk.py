"""Machine code that is kept on disk for later processes.

Kernels are compiled several to a module. So a kernel's entry is a line of JSON that names its module's entry, and that
is a line of JSON followed by the object file.
"""

import hashlib
import json
from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

from llvmlite import ir

from regionc.codegen.llvm.compiled import CompiledKernel, Generate, R, compiled_kernels
from regionc.codegen.llvm.machine import Code, LoadedCode, Machine, ObjectFile, host
from regionc.host.folder import CacheFolder, cache_folder
from regionc.ir.target import Target
from regionc.runtime.native.keys import key_of


class Scope(NamedTuple):
    """What a kernel depends on besides its recipe."""

    machine: Machine
    target: Target
    float_mode: int
    """Its constants are computed in the generating thread's."""


def cached_code(name: str, build: Callable[[], ir.Module]) -> LoadedCode:
    """One of the runtime's own modules, which depend on nothing but the host."""
    folder = cache_folder()
    if not folder or not (key := key_of(name, host())):
        return Code(build(), host())
    if loaded := _load(folder, key):
        return loaded
    code = Code(build(), host())
    folder.write(key, _entry(code.object_file))
    return code


def cached_kernels(recipes: Sequence[R], generate: Generate[R], scope: Scope) -> list[CompiledKernel]:
    """One for each recipe. Only those that the disk lacks are generated."""
    folder, machine, target = cache_folder(), scope.machine, scope.target
    if not folder or not (scope_key := key_of(scope)):
        return list(compiled_kernels(recipes, generate, machine, target))
    entries = _KernelEntries(folder, scope_key)
    found = {k: kernel for k, recipe in enumerate(recipes) if (kernel := entries.read(recipe))}
    missing = {k: recipe for k, recipe in enumerate(recipes) if k not in found}
    for k, kernel in zip(missing, compiled_kernels(list(missing.values()), generate, machine, target), strict=True):
        entries.write(recipes[k], kernel)
        found[k] = kernel
    return [found[k] for k in range(len(recipes))]


class _KernelEntries:
    """It loads and writes each module once."""

    def __init__(self, folder: CacheFolder, scope_key: str) -> None:
        self._folder, self._scope_key = folder, scope_key
        self._loaded: dict[str, LoadedCode | None] = {}
        self._written: dict[LoadedCode, str] = {}

    def read(self, recipe: Hashable) -> CompiledKernel | None:
        key = key_of(self._scope_key, recipe)
        if not key or not (entry := self._folder.read(key)):
            return None
        module, function, scratch_bytes, units = json.loads(entry)
        if module not in self._loaded:
            self._loaded[module] = _load(self._folder, module)
        code = self._loaded[module]
        return CompiledKernel(code, function, scratch_bytes, units) if code else None

    def write(self, recipe: Hashable, kernel: CompiledKernel) -> None:
        if not (key := key_of(self._scope_key, recipe)):
            return
        code, function, scratch_bytes, units = kernel
        if code not in self._written:
            entry = _entry(code.object_file)
            self._written[code] = hashlib.sha256(entry).hexdigest()
            self._folder.write(self._written[code], entry)
        self._folder.write(key, json.dumps([self._written[code], function, int(scratch_bytes), int(units)]).encode())


def _entry(object_file: ObjectFile) -> bytes:
    return json.dumps([object_file.functions, object_file.imports]).encode() + b"\n" + object_file.data


def _load(folder: CacheFolder, key: str) -> LoadedCode | None:
    if not (entry := folder.read(key)):
        return None
    line, _, data = entry.partition(b"\n")
    functions, imports = json.loads(line)
    return LoadedCode(ObjectFile(data, functions, imports))
