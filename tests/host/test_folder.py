import hashlib
import os
import shutil
import stat
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from regionc.host import folder as folders
from regionc.host import sources
from regionc.host.folder import CacheFolder, cache_folder

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs owners and modes")
DATA = bytes(range(200))


def key(number):
    """All lie in one subfolder."""
    return "ab" + hashlib.sha256(str(number).encode()).hexdigest()[2:]


@pytest.fixture
def root(tmp_path):
    return tmp_path / "not" / "yet"


@pytest.fixture
def folder(root):
    return CacheFolder(root)


@pytest.fixture
def entry(folder, root):
    """The file of key 0."""
    folder.write(key(0), DATA)
    (path,) = files(root)
    assert folder.read(key(0)) == DATA
    return path


def files(root):
    return [path for path in root.rglob("*") if path.is_file()]


def test_every_truncation_extension_and_flipped_bit_is_found(folder, entry):
    whole = entry.read_bytes()
    flipped = [whole[:k] + bytes([whole[k] ^ 1 << k % 8]) + whole[k + 1 :] for k in range(len(whole))]
    for damaged in *flipped, *(whole[:k] for k in range(len(whole))), whole + b"\0":
        entry.write_bytes(damaged)
        assert folder.read(key(0)) is None


def test_another_key_s_file_is_refused(folder, entry):
    shutil.copy(entry, entry.with_stem(key(1)))
    assert folder.read(key(1)) is None


@posix
@pytest.mark.parametrize("make", ["mkdir", "mkfifo"])
def test_what_is_no_file_is_refused_and_replaced(folder, entry, make):
    entry.unlink()
    getattr(os, make)(entry, 0o700)
    assert folder.read(key(0)) is None
    folder.write(key(0), DATA)
    assert folder.read(key(0)) == DATA


@posix
def test_it_is_private_whatever_the_umask(folder, root):
    before = os.umask(0)
    try:
        folder.write(key(0), DATA)
    finally:
        os.umask(before)
    assert [stat.S_IMODE(path.stat().st_mode) for path in (root, root / "ab", *files(root))] == [0o700, 0o700, 0o600]


@posix
@pytest.mark.parametrize("bit", [stat.S_IWGRP, stat.S_IWOTH])
@pytest.mark.parametrize("level", range(3), ids=["entry", "subfolder", "folder"])
def test_what_others_can_write_is_not_used(folder, root, entry, level, bit):
    path = [entry, *entry.parents][level]
    path.chmod(path.stat().st_mode | bit)
    assert folder.read(key(0)) is None
    folder.write(key(1), DATA)
    assert len(files(root)) == (1 if level else 2)


@posix
def test_another_user_s_folder_is_not_used(folder, root, entry, monkeypatch):
    monkeypatch.setattr(os, "geteuid", lambda: entry.stat().st_uid + 1)
    assert folder.read(key(0)) is None
    folder.write(key(1), DATA)
    assert files(root) == [entry]


def test_a_folder_that_cannot_be_made_is_no_error(entry):
    folder = CacheFolder(entry / "below")
    folder.write(key(0), DATA)
    assert folder.read(key(0)) is None


def test_a_write_that_fails_leaves_the_entry_as_it_was_and_nothing_else(folder, root, entry, monkeypatch):
    def refuse(*_):
        raise PermissionError

    monkeypatch.setattr(os, "replace", refuse)
    monkeypatch.setattr(os, "utime", refuse)
    folder.write(key(0), b"other")
    assert (folder.read(key(0)), files(root)) == (DATA, [entry])


def test_the_entry_that_was_used_longest_ago_goes_first_and_no_other_file(folder, entry, monkeypatch):
    monkeypatch.setattr(folders, "SUBFOLDER_BYTES", 3 * 4096)
    (notes := entry.with_name("notes.txt")).write_bytes(bytes(20_000))
    for number in range(3):
        folder.write(key(number), DATA)
        os.utime(entry.with_stem(key(number)), (1000 + number, 1000 + number))
    folder.read(key(0))
    folder.write(key(3), DATA)
    folder.write(key(4), bytes(3 * 4096))  # too large to keep, so it displaces nothing
    assert [number for number in range(5) if folder.read(key(number))] == [0, 2, 3]
    assert notes.exists()


def test_readers_never_see_a_part_of_an_entry_while_others_write_and_evict(root, entry, monkeypatch):
    def work(worker):
        own = CacheFolder(root)
        for turn in range(60):
            own.write(key(turn % keys), bytes([worker]) * 5000)
            yield own.read(key(0))

    whole = {bytes([worker]) * 5000 for worker in range(4)}
    with ThreadPoolExecutor(4) as workers:
        keys = 1
        assert set().union(*workers.map(set, map(work, range(4)))) <= whole
        keys = 9
        monkeypatch.setattr(folders, "SUBFOLDER_BYTES", 4 * 8192)
        assert set().union(*workers.map(set, map(work, range(4)))) <= {*whole, None}
    assert len(files(root)) <= 4


@pytest.mark.skipif(sys.platform != "linux", reason="needs XDG_CACHE_HOME")
def test_the_variable_moves_the_cache_or_turns_it_off(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    assert cache_folder() is None
    monkeypatch.setenv("REGIONC_CACHE_DIR", str(tmp_path / "moved"))
    cache_folder().write(key(0), DATA)
    monkeypatch.delenv("REGIONC_CACHE_DIR")
    cache_folder().write(key(0), DATA)
    assert sorted(path.parents[1].name for path in files(tmp_path)) == ["moved", "regionc"]


def test_a_tilde_in_the_variable_is_the_home_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("REGIONC_CACHE_DIR", "~/kernels")
    cache_folder().write(key(0), DATA)
    assert [path.parents[1] for path in files(tmp_path)] == [tmp_path / "home" / "kernels"]


def test_the_digest_of_the_source_follows_its_text_and_distrusts_a_late_edit(tmp_path, monkeypatch):
    def digest_with(text, time=0):
        path.write_text(text)
        os.utime(path, (time, time))
        return sources.source_digest(["package"])

    monkeypatch.setattr(sources, "_PACKAGE", tmp_path)
    (path := tmp_path / "package" / "inner" / "module.py").parent.mkdir(parents=True)
    assert sources.source_digest(["package"]) is None
    assert digest_with("a = 1") == digest_with("a = 1", time=5) != digest_with("a = 2")
    assert digest_with("a = 1", time=sources._IMPORTED_AT + 1) is None
