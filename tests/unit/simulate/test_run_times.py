"""A simulation learns run times, and starts from those that a snapshot has."""

import json

from maar.api import kinds
from maar.api.job import Job
from maar.operator.job.planning.spec import CheckedSpec
from maar.simulate.export import manifests_of
from tests.support.simulating import NOW, job, maar, node, running, simulate, snapshot_of, typed

SECRET = "train --token=hush"


def crowd(at):
    """Half of the node is reserved for 1,000 seconds when the last one comes."""
    return [
        job("running", at=at, cpu=2, run_time="1000s", spec={"runningEstimate": "1000s"}),
        job("large", at=at + 1, command="large"),
        job("short", at=at + 200, cpu=1, command=SECRET),
    ]


def history(**spec):
    return typed(kinds.RUN_TIME_HISTORY, {"metadata": {"name": "default"}, "spec": spec})


def test_jobs_that_end_in_it_are_learned_from():
    lessons = [job(name, cpu=1, command=SECRET) for name in "ab"]
    assert simulate(node(), *lessons, *crowd(200))["jobs"]["short"]["waitSeconds"] == 0
    assert simulate(node(), *crowd(200))["jobs"]["short"]["waitSeconds"] == 900


def test_a_snapshot_has_what_was_learned_and_hashes_in_place_of_commands():
    short = crowd(0)[-1]
    program = CheckedSpec.of(Job.model_validate(short)).program
    learned = history(programs=[{"digest": program.split(".")[1], "seconds": [100, 100]}])
    pod = running("pod", command=SECRET)
    saved = list(manifests_of(snapshot_of(node(), learned, short, *pod), now=NOW))
    assert "hush" not in json.dumps(saved)
    by_kind = {each["kind"]: each for each in saved}
    assert CheckedSpec.of(Job.model_validate(by_kind["Job"])).program == program
    programs = [
        snapshot_of(node(), *bodies).scheduler(now=NOW)
        for bodies in (pod, (by_kind["PodGroup"], by_kind["Pod"]))
    ]
    for each in programs:
        each.step(NOW)
    before, after = (each.cache.gangs["default/pod"].program for each in programs)
    assert before == after is not None
    report = simulate(node(), by_kind["RunTimeHistory"], *crowd(0))
    assert report["jobs"]["short"]["waitSeconds"] == 0


def test_a_malformed_history_is_refused_with_its_field():
    bodies = [node(), history(programs=[{"digest": "a", "seconds": [0]}])]
    result = maar("simulate", "-", stdin=json.dumps(bodies))
    assert result.exit_code != 0
    assert "spec.programs[0].seconds[0]" in result.stderr
