"""The threads, the instruction set and the compiled kernels that the contestants may use."""

import os
import sys

from contestants import THREADS

BLAS = {"OPENBLAS_NUM_THREADS": str(THREADS), "MKL_NUM_THREADS": str(THREADS)}
OVERRIDES = "OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"
"""Left over in a shell, these would keep NumPy from its best kernels."""
AVX2_PEERS = {
    "OPENBLAS_CORETYPE": "Haswell",
    "ATEN_CPU_CAPABILITY": "avx2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
}
BEYOND_AVX2 = "avx512", "avx10", "evex", "amx"


def start_cold():
    """The next first call finds no kernel on disk, and none that an earlier workload has compiled."""
    os.environ["REGIONC_CACHE_DIR"] = ""
    if store := sys.modules.get("regionc.runtime.native.store"):  # an older checkout has none
        store.forget_kernels()


def limit_peers(avx2):
    """Libraries read these variables as they load, so the command starts again if any has to change."""
    wanted = {name: value for name, value in os.environ.items() if name not in OVERRIDES} | BLAS
    if avx2:
        wanted |= AVX2_PEERS
    if wanted != dict(os.environ):
        os.execve(sys.executable, [sys.executable, *sys.orig_argv[1:]], wanted)


def limit_regionc_to_avx2():
    # These load LLVM, which is a part of the first call that `startup` times.
    from regionc.codegen.llvm.machine import Machine, host
    from regionc.runtime.native import executor

    if "avx2" not in host().features:
        sys.exit("this processor has no AVX2")
    features = frozenset(name for name in host().features if not name.startswith(BEYOND_AVX2))
    machine = Machine(host().triple, "haswell", features)  # the host's own name would imply AVX-512 again
    executor.host = lambda: machine
