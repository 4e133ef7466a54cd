"""The search for a gang's placement, against an exhaustive one."""

import pytest

from tests.oracle import rack_trials, racks
from tests.oracle.puzzles import FAMILIES, HOST, ZONE, Machine, Puzzle, Task
from tests.oracle.trials import try_family

ONE_SHAPE = [family for family in FAMILIES if family.startswith("one shape")]


@pytest.mark.parametrize("family", ONE_SHAPE)
def test_a_gang_of_one_shape_is_never_missed(family):
    outcome = try_family(family, range(100))
    assert 50 < outcome.solvable < 100
    assert (outcome.missed, outcome.wrong) == ([], [])


@pytest.mark.parametrize("family", [each for each in FAMILIES if each not in ONE_SHAPE])
def test_other_gangs_are_placed_by_the_rules_and_seldom_missed(family):
    outcome = try_family(family, range(40))
    assert outcome.solvable
    assert outcome.wrong == []
    assert len(outcome.missed) <= 1


@pytest.mark.parametrize(
    ("task", "solvable"),
    [
        pytest.param(Task("a", 3, (1, 1, 0)), True, id="fits"),
        pytest.param(Task("a", 3, (2, 1, 0)), False, id="too large"),
        pytest.param(Task("a", 3, (1, 1, 0), avoids=("a", HOST)), False, id="too few hosts"),
        pytest.param(Task("a", 3, (1, 1, 0), joins=("a", ZONE)), True, id="one zone holds it"),
        pytest.param(Task("a", 4, (1, 1, 0), joins=("a", ZONE)), False, id="no zone holds it"),
        pytest.param(Task("a", 3, (1, 1, 0), spreads_over=ZONE), True, id="a skew of one"),
        pytest.param(Task("a", 4, (1, 1, 0), spreads_over=ZONE), False, id="a skew of two"),
    ],
)
def test_the_oracle_knows_the_rules(task, solvable):
    machines = [Machine("n0", "x", (3, 9, 0)), Machine("n1", "y", (1, 9, 0))]
    assert Puzzle(machines, [task], task.count).is_solvable() == solvable


@pytest.mark.parametrize("family", racks.FAMILIES)
def test_a_gang_on_racks_is_placed_by_the_rules_and_not_missed(family):
    outcome = rack_trials.try_family(family, range(20))
    assert outcome.solvable >= 8
    assert (outcome.missed, outcome.wrong) == ([], [])
    if family in ("no subgroups", "equal subgroups"):
        assert (outcome.more_spines, outcome.more_racks) == ([], [])


@pytest.mark.parametrize(
    ("family", "seeds"),
    [("equal, with a launcher", [122, 128, 179]), ("unequal subgroups", [48, 53, 70, 145])],
)
def test_subgroups_that_fit_in_no_order_of_their_kinds_are_placed(family, seeds):
    outcome = rack_trials.try_family(family, seeds)
    assert (outcome.solvable, outcome.missed, outcome.wrong) == (len(seeds), [], [])
