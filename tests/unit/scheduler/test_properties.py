"""Whatever happens to the cluster, the core keeps its promises. A seed replays a history."""

from collections import Counter
from functools import cache

import pytest

from maar.scheduler import decisions
from maar.scheduler.cycle import Cycle
from maar.scheduler.queue.precheck import PreCheck
from tests.support.histories import History
from tests.support.seeds import seeds


@cache
def outcome_of(seed):
    return History(seed).play()


@pytest.mark.parametrize("seed", seeds(7, 15))
def test_no_node_or_cap_is_exceeded_no_gang_split_no_eviction_vain_and_none_starves(seed):
    assert outcome_of(seed)[decisions.Placed]


def test_a_cycle_that_the_pre_check_would_skip_changes_nothing(monkeypatch):
    rules_out, schedule_one, skipped, checked = (
        PreCheck.rules_out,
        Cycle.schedule_one,
        [],
        [],
    )

    def only_note(check, gang, lack):
        skipped.append(gang if rules_out(check, gang, lack) else None)
        return False

    def check(cycle, gang, within):
        # The verdict that counts is the last, just before the cycle.
        is_vain, was_admitted = skipped[-1:] == [gang], gang.admitted
        holders = set(history.world.cache.reservations.by_gang)
        diagnosis = schedule_one(cycle, gang, within)
        skipped.append(None)
        if is_vain:
            checked.append(gang)
            assert diagnosis and gang.admitted == was_admitted
            assert set(history.world.cache.reservations.by_gang) <= holders
        return diagnosis

    monkeypatch.setattr(PreCheck, "rules_out", only_note)
    monkeypatch.setattr(Cycle, "schedule_one", check)
    for seed in range(4):
        history = History(seed)
        history.play()
    assert len(checked) > 20


@pytest.mark.extended
def test_the_histories_are_eventful_and_replay():
    chosen = (3, 4, 8)
    first = list(map(outcome_of, chosen))
    assert first == [History(seed).play() for seed in chosen]
    assert sum(first, Counter())[decisions.Evicted] >= 5
    assert any(outcome_of(seed)[decisions.Released] for seed in range(15))
