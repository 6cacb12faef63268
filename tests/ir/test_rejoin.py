import pytest
from hypothesis import given
from hypothesis import strategies as st

from regionc.ir.nest import Nest
from regionc.ir.provenance import Provenance
from regionc.ir.rejoin import rejoin
from regionc.ir.types import INT64
from regionc.regions.box import Affine, Box
from tests.regions.test_laws import all_points, nested_boxes


@given(nested_boxes(), st.data())
def test_rejoining_keeps_the_copies_and_the_nesting(box, data):
    parts = [box]
    for _ in range(4):
        part = parts.pop(data.draw(st.integers(0, len(parts) - 1)))
        axes = [axis for axis, count in enumerate(part.counts) if count > 1]
        if not axes:
            parts.append(part)
            continue
        axis = data.draw(st.sampled_from(axes))
        cut = data.draw(st.integers(1, part.counts[axis] - 1))
        parts += [part.narrow(axis, 0, cut), part.narrow(axis, cut, part.counts[axis] - cut)]
    nests = [Nest.copying(part, data.draw(st.sampled_from("aab")), INT64) for part in parts]
    joined = rejoin(nests)
    for origin in "ab":
        before, after = (all_points(p.box for p in side if p.source.buffer == origin) for side in (nests, joined))
        assert before == after
    assert len(joined) <= len(nests)
    assert all(nest.box.is_nested() for nest in joined)


@pytest.mark.parametrize("cut", range(1, 5))
def test_a_box_cut_in_two_is_rejoined(cut):
    box = Box((5, 3), (Affine(0, (4, 1)), Affine(7, (1, 9))))
    first, second, both = (Provenance(["a", "b"], bits) for bits in (1, 2, 3))
    halves = [
        Nest.copying(box.narrow(0, 0, cut), "x", INT64, first),
        Nest.copying(box.narrow(0, cut, 5 - cut), "x", INT64, second),
    ]
    assert rejoin(halves) == [Nest.copying(box, "x", INT64, both)]
