from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from maar.api import keys
from maar.api.podgroup import GroupPhase
from maar.api.queue import Queue, QueueAction
from maar.operator.queue.plan import ancestors_of, objection, plan, subtree_of

OPEN, CLOSE = QueueAction.OPEN, QueueAction.CLOSE
NO_GROUPS = Counter()


def queue(name="team", state="Open", *, parent="root", marked=False, **status):
    annotations = {keys.CLOSED_BY_PARENT: "true"} if marked else {}
    return Queue.model_validate(
        {
            "metadata": {"name": name, "annotations": annotations},
            "spec": {"parent": parent},
            "status": {"state": state, **status},
        }
    )


def merged(target, patch):
    if not isinstance(patch, dict):
        return patch
    result = (target or {}) | {key: merged((target or {}).get(key), patch[key]) for key in patch}
    return {key: value for key, value in result.items() if value is not None}


def after(before, writes):
    body = before.model_dump()
    for write in writes:
        body = merged(body, write.patch)
    return Queue.model_validate(body)


def standing(each):
    return each.status.state, keys.CLOSED_BY_PARENT in each.metadata.annotations


@pytest.mark.parametrize(
    ("state", "marked", "parent_state", "groups", "action", "expected"),
    [
        pytest.param(None, False, "Open", 0, None, ("Open", False), id="a new queue opens"),
        pytest.param("Unknown", False, "Open", 0, None, ("Open", False), id="Unknown opens"),
        pytest.param("Open", False, "Open", 0, CLOSE, ("Closed", False), id="close an empty one"),
        pytest.param("Open", False, "Open", 1, CLOSE, ("Closing", False), id="close a busy one"),
        pytest.param("Closing", False, "Open", 0, None, ("Closed", False), id="it drains"),
        pytest.param("Closed", False, "Open", 1, None, ("Closing", False), id="a late group"),
        pytest.param("Closing", False, "Open", 1, OPEN, ("Open", False), id="open while closing"),
        pytest.param("Open", False, "Closing", 1, None, ("Closing", True), id="parent closes"),
        pytest.param(
            None, False, "Closed", 0, None, ("Closed", True), id="born under a closed one"
        ),
        pytest.param("Closed", True, "Open", 0, None, ("Open", False), id="parent reopens"),
        pytest.param("Closed", False, "Closed", 0, None, ("Closed", False), id="closed before it"),
        pytest.param("Closed", True, "Closed", 0, CLOSE, ("Closed", False), id="closed after it"),
    ],
)
def test_state(state, marked, parent_state, groups, action, expected):
    before = queue(state=state, parent="org", marked=marked)
    counts = Counter({GroupPhase.COMPLETED: groups})
    writes = plan(before, [queue("org", parent_state)], counts, action)
    assert standing(after(before, writes)) == expected


def test_root_stays_open_and_has_no_parent():
    root = queue("root", "Closed", parent="")
    assert "cannot be closed" in objection(root, [], CLOSE)
    assert after(root, plan(root, [], NO_GROUPS)) == queue("root", "Open", parent="")
    assert plan(queue(), [root], NO_GROUPS) == []


def test_a_queue_cannot_open_under_a_closed_ancestor():
    line = [queue("org", "Closed", marked=True), queue("top", "Closed")]
    assert '"top"' in objection(queue(), line, OPEN)
    assert objection(queue(), line, CLOSE) is None


def test_the_parent_is_defaulted_last_because_only_that_write_needs_the_webhook():
    status, spec = plan(queue(state=None, parent=""), [], NO_GROUPS)
    assert (status.state, spec.patch) == ("Open", {"spec": {"parent": "root"}})


def test_counters_are_written_whole_and_allocated_never():
    before = queue(pending=4, allocated={"cpu": "3"})
    (write,) = plan(before, [], Counter({GroupPhase.RUNNING: 2, GroupPhase.UNKNOWN: 1}))
    counters = {"pending": 0, "inqueue": 0, "running": 2, "unknown": 1, "completed": 0}
    assert (write.subresource, write.patch) == ("status", {"status": counters})


def test_a_cycle_or_a_missing_parent_ends_the_walk():
    parents = {"a": "b", "b": "c", "c": "a", "lost": "gone"}
    queues = {name: queue(name, parent=parent) for name, parent in parents.items()}
    assert [each.key for each in ancestors_of(queues["a"], queues.get)] == ["b", "c"]
    assert ancestors_of(queues["lost"], queues.get) == []
    assert subtree_of("a", lambda name: [k for k in parents if parents[k] == name]) == set("abc")


STATES = st.sampled_from([None, "Open", "Closing", "Closed", "Unknown"])


@given(
    state=STATES,
    marked=st.booleans(),
    parent_state=STATES,
    groups=st.integers(0, 1),
    action=st.sampled_from([None, OPEN, CLOSE]),
    done=st.integers(0, 3),
)
def test_a_crash_between_writes_changes_nothing_and_the_end_is_quiet(
    state, marked, parent_state, groups, action, done
):
    before = queue(state=state, parent="org", marked=marked)
    world = [queue("org", parent_state)], Counter({GroupPhase.PENDING: groups})
    writes = plan(before, *world, action)
    interrupted = after(before, writes[:done])
    resumed = after(interrupted, plan(interrupted, *world, action))
    assert resumed == after(before, writes)
    assert plan(resumed, *world) == []
