"""A preview lists only what two settings do differently."""

import pytest

from maar.whatif.preview import _beyond

JOB = ("Job", "default/a")


@pytest.mark.parametrize(
    ("these", "those", "beyond"),
    [
        pytest.param({"afterEvictions": True}, None, [{"afterEvictions": True}], id="only here"),
        pytest.param({"afterEvictions": True}, {"afterEvictions": False}, [], id="starts anyway"),
        pytest.param(
            {"pods": ["a-0"], "for": "b"}, {"pods": ["a-0"], "for": "c"}, [], id="leaves anyway"
        ),
        pytest.param(
            {"pods": ["a-0", "a-1"]}, {"pods": ["a-0"]}, [{"pods": ["a-1"]}], id="loses one more"
        ),
    ],
)
def test_what_happens_either_way_is_left_out(these, those, beyond):
    assert _beyond({JOB: these}, {JOB: those} if those else {}) == beyond
