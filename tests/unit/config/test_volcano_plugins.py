"""The settings of tdm, hierarchical drf and extender."""

import pytest
import yaml

from maar.api import keys
from maar.api.policy import Policy
from maar.api.queue import Queue
from maar.config.extender import UNSUPPORTED_VERBS
from maar.config.validation import spec_faults
from maar.scheduler.scheduler import Scheduler
from maar.webhooks.rules.ignored import ignored_in_settings
from maar.webhooks.rules.queue import queue_faults
from tests.support.docs import yaml_example

PATH = "tiers[0].plugins[0].arguments"
EXTENDER = {"extender.urlPrefix": "http://judge:8713", "extender.predicateVerb": "predicate"}


def settings(name, arguments):
    return {"tiers": [{"plugins": [{"name": name, "arguments": arguments}]}]}


@pytest.mark.parametrize(
    ("key", "value", "advice"),
    [
        ("tdm.revocable-zone.a", "10:00", "two times of day"),
        ("tdm.revocable-zone.a", "8:00-24:00", "00:00 to 23:59"),
        ("tdm.revocable-zone.a", 600, "two times of day"),
        ("tdm.evict.period", "0s", "greater than or equal to 1"),
        ("tdm.evict.period", 60, "with its unit"),
        ("tdm.evict.periods", "1m", 'did you mean "tdm.evict.period"'),
        ("tdm.timeZone", "Mars/Olympus", "like Europe/Paris"),
        ("tdm.timeZone", "../x", "like Europe/Paris"),
        ("extender.urlPrefix", "judge:8713", "https://host:port/path"),
        ("extender.urlPrefix", "http://me:secret@judge", "no user, password"),
        ("extender.httpTimeout", "0s", "greater than 0"),
        ("extender.httpTimeout", "1h", "less than or equal to 300"),
        ("extender.predicateVerb", "a b", "no space"),
        ("extender.managedResources", "nvidia.com/gpu", "list"),
        ("extender.ignorable", "perhaps", "boolean"),
        *((verb, "path", "is unsupported") for verb in UNSUPPORTED_VERBS),
    ],
)
def test_a_bad_argument_is_refused_with_its_field(key, value, advice):
    name = key.partition(".")[0]
    [fault] = spec_faults(settings(name, (EXTENDER if name == "extender" else {}) | {key: value}))
    assert fault.path == f"{PATH}.{key}"
    assert advice in fault.message


def test_an_extender_needs_an_address_and_a_verb():
    [fault] = spec_faults(settings("extender", None))
    assert fault.path == f"{PATH}.extender.urlPrefix"
    [fault] = spec_faults(settings("extender", {"extender.urlPrefix": "http://judge"}))
    assert (fault.path, "names no verb" in fault.message) == (PATH, True)


@pytest.mark.parametrize(
    ("page", "word"),
    [
        ("reference/revocable-zones.md", "name: tdm"),
        ("reference/hierarchical-drf.md", "enableHierarchy"),
        ("reference/volcano-extender.md", "name: extender"),
    ],
)
def test_the_example_in_the_docs_applies_without_a_warning(page, word):
    spec = yaml.safe_load(yaml_example(page, containing=word))["spec"]
    assert (spec_faults(spec), list(ignored_in_settings(spec))) == ([], [])
    Scheduler([keys.SCHEDULER_NAME]).configure(
        Policy.model_validate({"actions": "allocate"} | spec)
    )


def test_tdm_without_shuffle_gets_a_warning():
    [warning] = ignored_in_settings(settings("tdm", {"tdm.revocable-zone.rz1": "1:00-4:00"}))
    assert "add shuffle" in warning


def test_a_hierarchy_has_a_limit_to_its_depth():
    annotations = {keys.HIERARCHY: "root" + "/a" * 32, keys.HIERARCHY_WEIGHTS: "1" + "/1" * 32}
    queue = Queue.model_validate({"metadata": {"name": "deep", "annotations": annotations}})
    [fault] = queue_faults(queue, None)
    assert (keys.HIERARCHY in fault.path, "over 32 steps" in fault.message) == (True, True)
