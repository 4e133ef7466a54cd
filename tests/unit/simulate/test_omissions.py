"""No answer is confident without a part that the real scheduler runs."""

import json

import pytest

from maar.api import keys, kinds
from maar.api.schedulerconfig import CONFIG_NAME
from maar.explain.answer import explain
from maar.explain.text import lines_of
from maar.frontend.whatif_text import preview_lines
from maar.simulate.export import manifests_of
from maar.simulate.preview import preview
from maar.snapshot import offline
from maar.snapshot.snapshot import Snapshot
from tests.support import objects, plugins
from tests.support.explaining import ExplainedWorld
from tests.support.simulating import (
    NOW,
    job,
    maar,
    node,
    priority_class,
    running,
    simulate,
    snapshot_of,
)
from tests.support.world import policy

CONDITION = "if what is left out makes no difference"
MINE = 'the plugin "python/mine"'
URL = "https://extender.invalid"


def settings(*added, actions=None, **options):
    return policy(actions, add=list(added), **options).model_dump(exclude_none=True)


def extender(**fields):
    return settings() | {"extenders": [{"urlPrefix": URL, **fields}]}


def parts(answer):
    return [each["part"] for each in answer.get("leftOut", ())]


SETTINGS = [
    pytest.param(settings(plugins.NAME), MINE, id="a Python plugin"),
    pytest.param(settings("usage"), 'the plugin "usage"', id="load"),
    pytest.param(extender(filterVerb="f"), "the extenders", id="an extender that filters"),
    pytest.param(extender(bindVerb="b"), "the extenders", id="an extender that binds"),
    pytest.param(
        settings(actions="enqueue, allocate, shuffle"), 'the action "shuffle"', id="moves"
    ),
]
OF_A_CLUSTER = [
    *SETTINGS,
    pytest.param(settings("future"), 'the plugin "future"', id="a newer scheduler's plugin"),
    pytest.param({}, "the settings in effect", id="no settings"),
]


def explained(in_effect, *, size=5):
    world = ExplainedWorld(objects.node("a"))
    world.gang("j", size)
    world.write_status()
    snapshot = world.snapshot()
    snapshot.settings.clear()
    snapshot.settings.update(in_effect)
    return snapshot, lambda: explain(snapshot, kinds.POD_GROUP, "default/j", world.now)


@pytest.mark.parametrize(("in_effect", "part"), OF_A_CLUSTER)
def test_explain_warns_first_then_gives_the_record_and_promises_nothing(in_effect, part):
    answer = explained(in_effect)[1]()
    warning, named, _, _, _, reason, *rest = lines_of(answer)
    assert ("may be wrong" in warning, named.startswith(f"  {part}: ")) == (True, True)
    assert reason == f"Reason: {answer.reason}"
    assert f"Any one of these may start it now, {CONDITION}:" in rest
    assert "would start" not in "".join(rest)
    found = answer.document()
    assert ([*found][:2], parts(found)) == (["warning", "leftOut"], [part])
    assert found["start"]["summary"].startswith(CONDITION)
    assert all(each["conditional"] for each in (found["start"], *found["suggestions"]))


def test_explain_names_the_plugin_when_the_gang_fits_without_it():
    snapshot, ask = explained(settings(plugins.NAME))
    snapshot.objects[kinds.NODE]["b"] = objects.node("b")
    answer = ask()
    assert (parts(answer.document()), answer.start, answer.suggestions) == ([MINE], None, ())
    assert "The recorded reason stands" in answer.notes[0]


@pytest.mark.parametrize(("in_effect", "size"), [(settings(), 5), (settings(plugins.NAME), 1)])
def test_explain_does_not_warn_of_a_whole_replay_or_of_none(in_effect, size):
    text = str(explained(in_effect, size=size)[1]().document())
    assert not any(word in text for word in ("warning", "leftOut", "conditional"))


def previewed(in_effect, spec, *more, plugins_dir=None):
    high = job("high", spec={"priorityClassName": "high"})
    bodies = node(), priority_class("high", 9), *running("low"), high, *more
    return preview(snapshot_of(*bodies, settings=in_effect), spec, now=NOW, plugins_dir=plugins_dir)


@pytest.mark.parametrize(("in_effect", "part"), OF_A_CLUSTER)
def test_preview_warns_first_of_the_settings_in_effect(in_effect, part):
    found = previewed(in_effect, {"preemption": True})
    assert ([*found][:2], parts(found)) == (["warning", "leftOut"], [part])
    lines = list(preview_lines(found))
    assert "may be wrong" in lines[0]
    assert {f"Would start, {CONDITION}:", f"Would evict, {CONDITION}:"} <= {*lines}


@pytest.mark.parametrize(("spec", "part"), SETTINGS)
def test_preview_does_not_call_new_settings_harmless(spec, part):
    found = previewed(settings(), spec)
    assert parts(found) == [part]
    assert f"Nothing more would start or be evicted right now, {CONDITION}." in preview_lines(found)


@pytest.mark.parametrize(("given", "part"), SETTINGS)
def test_simulate_warns_first_in_every_form(given, part, tmp_path):
    stdin, page = json.dumps([node(), given, job("a", cpu=5)]), tmp_path / "page.html"
    lines = maar("simulate", "-", "--html", page, stdin=stdin).stdout.splitlines()
    assert ("may be wrong" in lines[0], lines[1].startswith(f"  {part}: ")) == (True, True)
    assert f"Never started, {CONDITION}:" in lines
    assert "This answer may be wrong" in page.read_text()
    found = json.loads(maar("simulate", "-", "-o", "json", stdin=stdin).stdout)
    assert [*found] == ["warning", "leftOut", "runs"]
    assert parts(found) == parts(found["runs"][0]) == [part]


def test_a_comparison_says_which_run_leaves_it_out(tmp_path):
    (other := tmp_path / "other.json").write_text(json.dumps(settings("usage")))
    options = ("-o", "json", "--compare", other)
    found = json.loads(maar("simulate", "-", *options, stdin=json.dumps([node()])).stdout)
    assert [len(parts(each)) for each in (found, *found["runs"])] == [1, 0, 1]


FAILED = "the hooks that failed here"


@pytest.mark.parametrize(
    ("body", "left_out"),
    [
        pytest.param("def admit(self, gang): pass", [], id="it runs whole"),
        pytest.param("import absent", [MINE], id="it does not load"),
        pytest.param(
            "async def permit(self, gang, pods): pass", [f"permit of {MINE}"], id="permit"
        ),
        pytest.param(
            "async def pre_bind(self, pod, node): pass\nasync def bind(self, pod, node): pass",
            [f"pre_bind, bind of {MINE}"],
            id="binds",
        ),
        pytest.param("def admit(self, gang): raise OSError", [FAILED], id="it stops a gang"),
        pytest.param("def may_evict(self, *_): raise OSError", [FAILED], id="it spares a pod"),
    ],
)
def test_a_plugin_that_is_here_runs_as_far_as_it_can(body, left_out, tmp_path):
    (tmp_path / "mine.py").write_text(plugins.source(body))
    found = previewed(
        settings(), settings(plugins.NAME) | {"preemption": True}, plugins_dir=tmp_path
    )
    assert parts(found) == left_out
    assert ("this machine's copy" in "".join(found["notes"])) == (left_out != [MINE])


def test_a_snapshot_remembers_that_it_dropped_what_a_plugin_reads(tmp_path):
    (tmp_path / "mine.py").write_text(
        plugins.source("def __init__(self, key: str = ''): pass\ndef admit(self, gang): pass")
    )
    in_effect = settings(plugins.NAME, **{plugins.NAME: {"arguments": {"key": "hunter2"}}})
    saved = list(manifests_of(snapshot_of(node(), settings=in_effect), now=NOW))
    assert "hunter2" not in str(saved)
    options = ["--plugins-dir", tmp_path]
    annotations = "annotations that Python plugins may read"
    assert parts(simulate(*saved, options=options)) == [f"the arguments of {MINE}", annotations]
    (file := tmp_path / "settings.json").write_text(json.dumps(in_effect))
    assert parts(simulate(*saved, options=[*options, "--config", file])) == [annotations]


def test_sizes_that_the_user_may_not_read_are_named_by_preview_and_by_a_snapshot():
    status = {"nodeGroups": [{"name": "g", "autoscalerNames": ["g"]}]}
    config = kinds.SCHEDULER_CONFIG, {"metadata": {"name": CONFIG_NAME}, "status": status}
    saved = manifests_of(snapshot_of(node(), config, settings=settings()), now=NOW)
    for answer in (previewed(settings(), {}, config), simulate(*saved, settings())):
        assert parts(answer) == ["the node groups' maximum sizes"]


def test_objects_from_a_cluster_need_its_settings():
    stored = node()
    stored["metadata"]["uid"] = "1"
    saved = manifests_of(snapshot_of(node()), now=NOW)
    assert parts(simulate(stored)) == parts(simulate(*saved)) == ["the settings in effect"]
    assert parts(simulate(stored, settings())) == parts(simulate(node())) == []


def test_a_damaged_list_in_a_snapshot_is_an_input_error():
    saved = list(manifests_of(snapshot_of(node()), now=NOW))
    saved[0]["metadata"]["annotations"][keys.SNAPSHOT_LEFT_OUT] = "[7]"
    result = maar("simulate", "-", stdin=json.dumps(saved))
    assert (result.exit_code, keys.SNAPSHOT_LEFT_OUT in result.stderr) == (1, True)


def test_the_plugin_rescheduling_moves_nothing_here():
    plugins = [{"name": "rescheduling"}, {"name": "tdm"}]
    snapshot = Snapshot({}, {"actions": "allocate, shuffle", "tiers": [{"plugins": plugins}]})
    scheduler = snapshot.scheduler(now=0)
    [left_out] = offline.configure(scheduler, snapshot, None, on_failure=pytest.fail)
    assert left_out.part == 'the action "shuffle"'
    assert (scheduler.framework.rescheduling, scheduler.framework.revokes) == (None, True)
