import pytest

from regionc.host import caches


@pytest.fixture
def sizes_from(tmp_path, monkeypatch):
    """Gives the sizes that are read from a processor with these caches."""

    def sizes(l1="32K", l2="1024K", l3="32768K", line="64"):
        levels = [("Data", "1", l1), ("Instruction", "1", "16K"), ("Unified", "2", l2), ("Unified", "3", l3)]
        for number, (kind, level, size) in enumerate(levels):
            folder = tmp_path / f"index{number}"
            folder.mkdir()
            for name, text in {"type": kind, "level": level, "size": size, "coherency_line_size": line}.items():
                if text is not None:
                    (folder / name).write_text(f"{text}\n")
        return caches.cache_sizes.__wrapped__()

    monkeypatch.setattr(caches, "_CACHES", tmp_path)
    return sizes


def test_a_cores_own_caches_are_rounded_down_to_powers_of_two(sizes_from):
    assert sizes_from("48K", "1280K", "24576K", "128") == {"l1": 32 << 10, "l2": 1 << 20, "l3": 24 << 20, "line": 128}


def test_only_part_of_a_large_shared_cache_is_counted_on(sizes_from):
    sizes = sizes_from(l2="16384K", l3="491520K")
    assert (sizes["l2"], sizes["l3"]) == (4 << 20, 32 << 20)


@pytest.mark.parametrize("size", ["0K", "-1K", "1K", "99999999999K", "", "large", None])
def test_an_absurd_or_missing_size_is_left_out(sizes_from, size):
    assert sizes_from(l1=size, l3=size) == {"l2": 1 << 20, "line": 64}


def test_a_system_without_the_files_tells_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(caches, "_CACHES", tmp_path / "absent")
    assert caches.cache_sizes.__wrapped__() == {}
