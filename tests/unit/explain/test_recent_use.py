"""Recent use and budgets in `maar explain`, `snapshot`, `simulate` and `queue list`."""

import json
import re

import pytest
import yaml

from maar.api import keys, kinds
from maar.explain.text import lines_of
from maar.frontend.queue_usage import namespace_rows
from maar.simulate.export import manifests_of
from tests.support import simulating
from tests.support.docs import yaml_example
from tests.support.explaining import ExplainedWorld, suggested
from tests.support.fair_share import HOUR, annotated_queue, put_queue, use
from tests.support.objects import GPU, node
from tests.support.paths import ROOT

PAGE = (ROOT / "docs/fair-share.md").read_text()


def spent_world():
    world = ExplainedWorld(node("n", cpu=4))
    put_queue(world, "default", budget="cpu=4,memory=1Ti", period="day")
    use(world, 1.5 * HOUR, cpu=4)
    return world


def test_the_simulation_in_the_docs():
    bodies = yaml.safe_load_all(yaml_example("fair-share.md", containing="vision-2"))
    started = {k: job["started"] / HOUR for k, job in simulating.simulate(*bodies)["jobs"].items()}
    assert started == {"vision-1": 0, "speech-1": 10, "vision-2": 20}


def test_explain_names_the_queue_that_goes_first_as_the_docs_say():
    world = ExplainedWorld(node("n", cpu=64, gpu=8))
    for name, hours in (("vision-1", 1), ("vision-2", 1), ("speech-1", 3)):
        world.queue(name[:-2])
        world.submit(name, gpu=8, spec={"queue": name[:-2]})
        world.advance(hours * HOUR)
    (lines,) = re.findall(r"```text\n(Who goes first.*?)```", PAGE, re.DOTALL)
    assert lines in "\n".join(lines_of(world.explain("job/vision-2")))
    assert not world.explain("job/speech-1").lighter_users


def test_explain_places_a_gang_behind_a_lighter_namespaces():
    world = ExplainedWorld(node("n", cpu=4))
    for name in ("runs", "waits", "light/later"):
        world.gang(name, cpu=4)
        world.advance(HOUR)
    answer = world.explain("podgroup/waits")
    assert answer.place.ahead == ("light/later",)
    assert [(each.kind, each.name) for each in answer.lighter_users] == [("namespace", "light")]


def test_explain_says_when_a_budget_is_renewed_and_how_to_raise_it():
    world = spent_world()
    world.submit("j")
    answer = world.explain("job/j")
    assert (answer.start.time, answer.replayed_reason) == ("2001-09-10T00:00:00Z", "")
    (advice,) = suggested(answer)["budget"].changes
    assert advice.summary == 'raise the budget of queue "default" to 7 cpu-hours'
    world.run(*advice.commands)
    assert world.counts() == {"j": 1}


def test_a_simulation_goes_on_from_a_snapshots_spending():
    world = spent_world()
    world.write_status()
    bodies = manifests_of(world.snapshot(), now=world.now)
    report = simulating.simulate(*bodies, simulating.job("j"))
    assert report["jobs"]["j"]["started"] == pytest.approx(1_000_080_000 - world.now)


def test_a_simulation_waits_for_a_renewal_that_is_weeks_away():
    queue = simulating.typed(kinds.QUEUE, annotated_queue("default", budget="cpu=1"))
    jobs = simulating.job("spends", run_time="1h"), simulating.job("waits", at=HOUR)
    report = simulating.simulate(simulating.node(), queue, *jobs)
    assert report["jobs"]["waits"]["started"] == 31 * 24 * HOUR


def test_the_record_in_the_docs_is_shown_as_of_now():
    (record,) = re.findall(r"```json\n(.*?)```", PAGE, re.DOTALL)
    annotations = {keys.USAGE: json.dumps(json.loads(record)), keys.BUDGET: f"{GPU}=1k"}
    queue = {"kind": kinds.QUEUE.name, "metadata": {"name": "q", "annotations": annotations}}
    assert [list(row.values()) for row in namespace_rows(queue, 1e9 + 11 * HOUR)] == [
        ["q", "*", f"{GPU}=86.1", f"{GPU}=88/1000", "2001-10-01T00:00:00Z"],
        ["q", "alice", f"{GPU}=86.1", "<none>", "<none>"],
    ]
