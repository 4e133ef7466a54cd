import json
from itertools import product

import pytest
from hypothesis import given
from hypothesis import strategies as st

from maar.api.policy import POLICY_KEYS, Policy, default_policy
from maar.config.arguments import ACTIONS, PLUGINS
from maar.config.sources import Sources
from maar.config.validation import config_faults, spec_faults
from maar.scheduler.scheduler import Scheduler


def plugins(*options):
    return {"tiers": [{"plugins": list(options)}]}


def binpack(**arguments):
    return plugins({"name": "binpack", "arguments": arguments})


PLUGIN = "tiers[0].plugins[0]"

GOOD = {
    "nothing": {},
    "the default policy": default_policy().model_dump(exclude_none=True),
    "a trailing comma": {"actions": "enqueue,allocate,"},
    "a switch spelled enabled": plugins({"name": "proportion", "enabledOverused": False}),
    "hierarchical capacity": plugins(
        {"name": "drf", "enableHierarchy": False}, {"name": "capacity", "enableHierarchy": True}
    ),
    "empty arguments": plugins({"name": "gang", "arguments": None}),
    "a quoted number": binpack(**{"binpack.weight": "10"}),
    "a weight for a resource": binpack(
        **{"binpack.resources": "nvidia.com/gpu", "binpack.resources.nvidia.com/gpu": 2}
    ),
    "an expiry in another zone": {
        "temporaryVerbosity": {"level": 5, "until": "2030-01-31T18:00:00+01:00"}
    },
}

BAD = {
    "misspelt action": ({"actions": "enqueue, alocate"}, "actions", 'did you mean "allocate"?'),
    "actions without commas": ({"actions": "enqueue allocate"}, "actions", "with commas"),
    "no action": ({"actions": " , "}, "actions", "names no action"),
    "actions as a list": ({"actions": ["allocate"]}, "actions", "one string"),
    "misspelt plugin": (plugins({"name": "gnag"}), f"{PLUGIN}.name", 'did you mean "gang"?'),
    "plugin as a bare name": (plugins("gang"), PLUGIN, "should be a mapping"),
    "plugin listed twice": (
        plugins({"name": "gang"}, {"name": "gang"}),
        "tiers[0].plugins[1].name",
        "listed twice",
    ),
    "irregular switch": (
        plugins({"name": "gang", "enabledPreemptable": False}),
        f"{PLUGIN}.enabledPreemptable",
        'did you mean "enablePreemptable"?',
    ),
    "quoted switch": (
        plugins({"name": "gang", "enablePreemptable": "false"}),
        f"{PLUGIN}.enablePreemptable",
        "without quotes",
    ),
    "hierarchical drf beside proportion": (
        plugins({"name": "drf", "enableHierarchy": True}, {"name": "proportion"}),
        "tiers",
        "drf with enableHierarchy and proportion each decide",
    ),
    "two ways to share": (
        plugins({"name": "proportion"}, {"name": "capacity"}),
        "tiers",
        "keep one",
    ),
    "argument beside the name": (
        plugins({"name": "binpack", "binpack.weight": 2}),
        f"{PLUGIN}.binpack.weight",
        'under "arguments"',
    ),
    "misspelt argument": (
        binpack(**{"binpack.wieght": 2}),
        f"{PLUGIN}.arguments.binpack.wieght",
        'did you mean "binpack.weight"?',
    ),
    "word for a number": (
        binpack(**{"binpack.weight": "heavy"}),
        f"{PLUGIN}.arguments.binpack.weight",
        "valid integer",
    ),
    "true for a number": (
        binpack(**{"binpack.weight": True}),
        f"{PLUGIN}.arguments.binpack.weight",
        "should be a number",
    ),
    "argument left empty": (
        binpack(**{"binpack.weight": None}),
        f"{PLUGIN}.arguments.binpack.weight",
        "has no value",
    ),
    "bad weight for a resource": (
        binpack(**{"binpack.resources.nvidia.com/gpu": -1}),
        f"{PLUGIN}.arguments.binpack.resources.nvidia.com/gpu",
        "greater than or equal to 0",
    ),
    "arguments of an unknown action": (
        {"configurations": [{"name": "alocate"}]},
        "configurations[0].name",
        'did you mean "allocate"?',
    ),
    "misspelt setting": ({"verbositty": 3}, "verbositty", 'did you mean "verbosity"?'),
    "setting in snake case": ({"log_format": "json"}, "log_format", 'did you mean "logFormat"?'),
    "misspelt component": (
        {"componentVerbosity": {"sheduler": 3}},
        "componentVerbosity.sheduler",
        'did you mean "scheduler"?',
    ),
    "misspelt key deep in a list": (
        {"extenders": [{"urlPrefix": "https://a.test", "tlsConfig": {"cafile": "/a"}}]},
        "extenders[0].tlsConfig.cafile",
        'did you mean "caFile"?',
    ),
    "expiry without a zone": (
        {"temporaryVerbosity": {"level": 5, "until": "2030-01-31T18:00:00"}},
        "temporaryVerbosity.until",
        "with its zone",
    ),
    "no requests at all": ({"kubeApiQps": 0}, "kubeApiQps", "greater than or equal to 1"),
    "Volcano's metrics": ({"metrics": {"type": "elasticsearch"}}, "metrics", "is unsupported"),
    "too deep": (
        plugins({"name": "python/mine", "arguments": {"a": json.loads("[" * 600 + "]" * 600)}}),
        "",
        "nested over 200 levels",
    ),
    "too large": ({"actions": "allocate," * 10_000}, "", "exceed 64 KiB"),
}


@pytest.mark.parametrize("spec", GOOD.values(), ids=GOOD)
def test_good_settings_have_no_faults(spec):
    assert spec_faults(spec) == []


@pytest.mark.parametrize(("spec", "path", "advice"), BAD.values(), ids=BAD)
def test_a_fault_names_the_field_and_the_fix(spec, path, advice):
    [fault] = spec_faults(spec)
    assert fault.path == path
    assert advice in fault.message


def test_a_resource_has_all_its_faults_listed_under_spec():
    spec = {"actions": "alocate", **plugins({"name": "gnag"})}
    faults = config_faults({"metadata": {"name": "mine"}, "spec": spec})
    paths = ["metadata.name", "spec.actions", f"spec.{PLUGIN}.name"]
    assert [fault.path for fault in faults] == paths


REQUIRED = {
    "extender": {
        "extender.urlPrefix": "http://judge",
        "extender.predicateVerb": "predicate",
        "extender.prioritizeVerb": "prioritize",
    }
}


@pytest.mark.parametrize("name", [*ACTIONS, *PLUGINS])
def test_any_value_of_an_argument_is_either_refused_by_name_or_applied(name):
    values = (None, True, -1, 0, 0.5, 10**30, "", "-1s", "0s", "5m", "nan", "x", [1], {"a": 1})
    for field, value in product((ACTIONS | PLUGINS)[name].model_fields.values(), values):
        key = field.alias.replace("<name>", "example.com/fpga")
        option = {"name": name, "arguments": REQUIRED.get(name, {}) | {key: value}}
        spec = plugins(option) if name in PLUGINS else {"configurations": [option]}
        if faults := spec_faults(spec):
            assert key in faults[0].path
        else:
            policy = {"actions": ",".join(ACTIONS), "tiers": []} | spec
            Scheduler(["volcano"]).configure(Policy.model_validate(policy))


WORDS = st.sampled_from(
    ["actions", "tiers", "plugins", "name", "arguments", "configurations", "verbosity",
     "componentVerbosity", "temporaryVerbosity", "level", "until", "scheduler", "allocate",
     "binpack", "binpack.weight", "binpack.resources.<name>", "enablePreemptable", ""]
)  # fmt: skip
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-1, 11) | WORDS,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(WORDS, inner, max_size=2),
    max_leaves=6,
)


@given(VALUES | VALUES.map(plugins) | st.dictionaries(WORDS, VALUES).map(lambda a: binpack(**a)))
def test_any_json_is_either_refused_or_usable(spec):
    if not spec_faults(spec):
        values = Sources(resource=spec).effective("scheduler", now=0)
        policy = Policy.model_validate({name: values[name].value for name in POLICY_KEYS})
        assert policy.action_names
