import pytest

from maar.api import keys
from maar.api.job import MAX_PODS, Job
from maar.webhooks.rules.job import job_faults, job_warnings
from maar.webhooks.rules.limits import MAX_TASKS, limit_faults
from tests.support.admission import assert_faults, with_container
from tests.support.objects import job, task, template

CLAIM = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}

NPU_CORES = {"huawei.com/npu-core": 4}


def faults(name="train", **spec):
    return job_faults(Job.model_validate(job(name, **spec)))


def after(name, *others, **fields):
    return task(name, dependsOn={"name": list(others), **fields})


def annotated(**annotations):
    names = {"least": keys.JDB_MIN_AVAILABLE, "most": keys.JDB_MAX_UNAVAILABLE}
    return [task(pod_template=template(annotations={names[k]: v for k, v in annotations.items()}))]


VALID = {
    "nothing but a task": {},
    "unnamed tasks": {"tasks": [task(""), task("")]},
    "no replicas yet": {"tasks": [task(replicas=0)]},
    "elastic": {"minAvailable": 1, "minSuccess": 4, "tasks": [task(replicas=4, minAvailable=0)]},
    "a last pod of 63 characters": {"name": "j" * 54, "tasks": [task(replicas=10)]},
    "a diamond": {"tasks": [after("d", "b", "c"), after("b", "a"), after("c", "a"), task("a")]},
    "both kinds of volume": {
        "volumes": [
            {"mountPath": "/a", "volumeClaimName": "data.v1"},
            {"mountPath": "/b", "volumeClaim": CLAIM},
        ]
    },
    "a NUMA policy": {"tasks": [task("a", 1, template(cpu=2), topologyPolicy="restricted")]},
    "no NUMA policy": {"tasks": [task(topologyPolicy="none")]},
    "a soft topology": {"networkTopology": {"mode": "soft", "highestTierAllowed": 1}},
    "a budget in pods": {"tasks": annotated(least="2")},
    "a budget in percent": {"tasks": annotated(most="99%")},
    "one event in a task and in the Job": {
        "policies": [{"event": "PodFailed", "action": "AbortJob"}],
        "tasks": [task(policies=[{"event": "PodFailed", "action": "RestartTask"}])],
    },
}


@pytest.mark.parametrize("spec", VALID.values(), ids=VALID)
def test_a_valid_job_has_no_fault(spec):
    assert_faults(faults(**spec), {})


BUDGET = "spec.tasks[0].template.metadata.annotations"
FAULTY = {
    "no tasks": ({"tasks": []}, "spec.tasks", "add at least one"),
    "a repeated name": ({"tasks": [task(), task()]}, "spec.tasks[1].name", "duplicate"),
    "a default name that is taken": (
        {"tasks": [task("default1"), task("")]},
        "spec.tasks[1].name",
        "duplicate",
    ),
    "capitals in a name": ({"tasks": [task("Worker")]}, "spec.tasks[0].name", "lower-case"),
    "a newline after a name": ({"tasks": [task("a\n")]}, "spec.tasks[0].name", "lower-case"),
    "a name that only the last pod outgrows": (
        {"name": "j" * 54, "tasks": [task(replicas=11)], "plugins": {"svc": []}},
        "spec.tasks[0].name",
        "-worker-10",
    ),
    "a task's minimum": (
        {"tasks": [task(replicas=2, minAvailable=3)]},
        "spec.tasks[0].minAvailable",
        "lower it to 2",
    ),
    "the Job's minimum": ({"minAvailable": 2}, "spec.minAvailable", "lower it to 1"),
    "a part of an Ascend NPU": (
        {"tasks": [task(pod_template=with_container(resources={"limits": NPU_CORES}))]},
        "spec.tasks[0].template.spec.containers[0].resources.limits[huawei.com/npu-core]",
        "not supported",
    ),
    "a queue too long for a label": ({"queue": "q" * 64}, "spec.queue", "63"),
    "a priority class": ({"priorityClassName": "High"}, "spec.priorityClassName", "lower-case"),
    "a scheduler": ({"schedulerName": "my scheduler"}, "spec.schedulerName", "lower-case"),
    "an estimate in words": ({"runningEstimate": "soon"}, "spec.runningEstimate", "soon"),
    "an unknown plugin": ({"plugins": {"pytorh": []}}, "spec.plugins.pytorh", '"pytorch"'),
    "mpi without a master": ({"plugins": {"mpi": []}}, "spec.plugins.mpi", "master"),
    "hosts beyond a variable": (
        {"plugins": {"svc": []}, "tasks": [task(replicas=10_000)]},
        "spec.tasks[0].replicas",
        "--inject-hosts-env=false",
    ),
    "hosts beyond a ConfigMap": (
        {"plugins": {"svc": ["--inject-hosts-env=false"]}, "tasks": [task(replicas=50_000)]},
        "spec.plugins.svc",
        "ConfigMap",
    ),
    "an unknown dependency": (
        {"tasks": [task("master"), after("worker", "mastr")]},
        "spec.tasks[1].dependsOn.name[0]",
        'did you mean "master"',
    ),
    "a task that waits for itself": (
        {"tasks": [after("a", "a")]},
        "spec.tasks[0].dependsOn",
        "a -> a",
    ),
    "a cycle": (
        {"tasks": [after("a", "b"), after("b", "c"), after("c", "a")]},
        "spec.tasks[0].dependsOn",
        "a -> b -> c -> a",
    ),
    "no mount path": (
        {"volumes": [{"mountPath": "", "volumeClaimName": "a"}]},
        "spec.volumes[0].mountPath",
        "/data",
    ),
    "a colon in a mount path": (
        {"volumes": [{"mountPath": "/a:ro", "volumeClaimName": "a"}]},
        "spec.volumes[0].mountPath",
        "colon",
    ),
    "a repeated mount path": (
        {"volumes": [{"mountPath": "/a", "volumeClaimName": name} for name in "ab"]},
        "spec.volumes[1].mountPath",
        "duplicate",
    ),
    "no claim": ({"volumes": [{"mountPath": "/a"}]}, "spec.volumes[0]", "exactly one"),
    "two claims": (
        {"volumes": [{"mountPath": "/a", "volumeClaimName": "a", "volumeClaim": CLAIM}]},
        "spec.volumes[0]",
        "exactly one",
    ),
    "a claim's name": (
        {"volumes": [{"mountPath": "/a", "volumeClaimName": "my_data"}]},
        "spec.volumes[0].volumeClaimName",
        "my_data",
    ),
    "a tier by number and by name": (
        {"networkTopology": {"mode": "soft", "highestTierAllowed": 0, "highestTierName": "rack"}},
        "spec.networkTopology",
        "keep one",
    ),
    "a hard topology without a limit": (
        {"networkTopology": {"mode": "hard"}},
        "spec.networkTopology",
        "has no limit",
    ),
    "NUMA": (
        {"tasks": [task(topologyPolicy="restricted")]},
        "spec.tasks[0].template.spec.containers[0].resources",
        "aligns only whole CPUs",
    ),
    "a task's policy": (
        {"tasks": [task(policies=[{"action": "AbortJob"}])]},
        "spec.tasks[0].policies[0]",
        "nothing to react to",
    ),
    "two budgets": ({"tasks": annotated(least="1", most="1")}, BUDGET, "keep one"),
    **{
        f"a budget of {value}": (
            {"tasks": annotated(least=value)},
            f"{BUDGET}[{keys.JDB_MIN_AVAILABLE}]",
            "1% to 99%",
        )
        for value in ("0", "-1", "0%", "100%", "half")
    },
}


@pytest.mark.parametrize(("spec", "path", "words"), FAULTY.values(), ids=FAULTY)
def test_a_fault_is_named_once_with_its_fix(spec, path, words):
    assert_faults(faults(**spec), {path: words})


def test_a_job_may_have_both_budgets_but_no_faulty_one():
    body = job("train")
    body["metadata"]["annotations"] = {keys.JDB_MIN_AVAILABLE: "1", keys.JDB_MAX_UNAVAILABLE: "0"}
    expected = {f"metadata.annotations[{keys.JDB_MAX_UNAVAILABLE}]": "positive"}
    assert_faults(job_faults(Job.model_validate(body)), expected)


def on(action="RestartJob", **trigger):
    return {"action": action, **trigger}


POLICIES = {
    "each event": ([on(events=["PodFailed", "PodEvicted"], event="PodPending", timeout="5m")], {}),
    "any event beside a code": ([on(event="*"), on(exitCode=3)], {}),
    "an event twice in one entry": ([on(event="PodFailed", events=["PodFailed"])], {}),
    "an event and a code": ([on(event="PodFailed", exitCode=1)], {"[0]": "split"}),
    "no trigger": ([on()], {"[0]": "set event"}),
    "code 0": ([on(exitCode=0)], {"[0].exitCode": "TaskCompleted"}),
    "a code twice": ([on(exitCode=1), on(exitCode=1)], {"[1].exitCode": "duplicate"}),
    "an event twice": (
        [on(event="Unknown"), on(events=["TaskFailed", "Unknown"])],
        {"[1].events[1]": "duplicate"},
    ),
    "any event beside another": ([on(event="PodFailed"), on(event="*")], {"[1]": "every event"}),
    "a misspelt event": ([on(event="podfailed")], {"[0].event": '"PodFailed"'}),
    "a code with no action": ([on("", exitCode=1)], {"[0].action": "use one of"}),
    "a timeout with no unit": ([on(event="*", timeout="30")], {"[0].timeout": "30"}),
    "a negative timeout": ([on(event="*", timeout="-1s")], {"[0].timeout": "negative"}),
    **{
        f"internal event {event}": ([on(event=event)], {"[0].event": "not an event"})
        for event in ("OutOfSync", "CommandIssued", "PodRunning")
    },
    **{
        f"internal action {action}": ([on(action, event="*")], {"[0].action": "not an action"})
        for action in ("SyncJob", "EnqueueJob", "CloseQueue")
    },
}


@pytest.mark.parametrize(("policies", "expected"), POLICIES.values(), ids=POLICIES)
def test_policies(policies, expected):
    paths = {f"spec.policies{path}": words for path, words in expected.items()}
    assert_faults(faults(policies=policies), paths)


def many_tasks(count):
    return [task(f"t{number}") for number in range(count)]


LIMITS = {
    "the most pods": ({"tasks": [task(replicas=MAX_PODS)]}, {}),
    "the most tasks": ({"tasks": many_tasks(MAX_TASKS)}, {}),
    "pods": ({"tasks": [task(replicas=MAX_PODS), task("b")]}, {"spec.tasks": "limit is 100000"}),
    "tasks": ({"tasks": many_tasks(MAX_TASKS + 1)}, {"spec.tasks": "limit is 2000"}),
    "volumes": ({"volumes": [{"mountPath": "/a"}] * 101}, {"spec.volumes": "limit is 100"}),
    "flags": ({"plugins": {"svc": ["--x"] * 200}}, {"spec.plugins": "limit is 200"}),
    "containers": (
        {"tasks": [task(pod_template=template(initContainers=[{}] * 100))]},
        {"spec.tasks[0].template.spec": "limit is 100"},
    ),
}


@pytest.mark.parametrize(("spec", "expected"), LIMITS.values(), ids=LIMITS)
def test_limits(spec, expected):
    assert_faults(limit_faults(Job.model_validate(job("train", **spec)).spec), expected)


def test_a_chain_through_the_most_tasks_is_no_cycle():
    chain = [after(f"t{number}", f"t{number + 1}") for number in range(MAX_TASKS - 1)]
    assert_faults(faults(tasks=[*chain, task(f"t{MAX_TASKS - 1}")]), {})


@pytest.mark.parametrize(
    ("policy", "on_job", "on_task"),
    [
        (on("RestartPod", event="*"), False, False),
        (on("AbortJob", event="PodPending", timeout="1m"), False, False),
        (on("AbortJob", events=["PodFailed", "PodPending"]), True, True),
        (on("ResumeJob", event="PodFailed"), True, True),
        (on("AbortJob", event="JobUpdated"), True, True),
        (on("RestartJob", event="Unknown"), False, True),
        (on("RestartTask", event="Unknown"), True, True),
    ],
    ids=str,
)
def test_a_policy_that_can_never_act_draws_a_warning(policy, on_job, on_task):
    body = job("train", policies=[policy], tasks=[task(policies=[policy])])
    paths = [each.partition(":")[0] for each in job_warnings(Job.model_validate(body).spec)]
    assert paths == ["spec.policies[0]"] * on_job + ["spec.tasks[0].policies[0]"] * on_task


@pytest.mark.parametrize(
    ("spec", "path"),
    [
        ({"minSuccess": 2}, "spec.minSuccess"),
        (
            {"tasks": [task("a"), after("b", "a", iteration="some")]},
            "spec.tasks[1].dependsOn.iteration",
        ),
        (
            {"policies": [{"event": "PodFailed", "action": "RestartPartition"}]},
            "spec.policies[0].action",
        ),
    ],
    ids=["too many successes", "an iteration", "no partitions to restart"],
)
def test_what_volcano_accepts_and_can_run_draws_only_a_warning(spec, path):
    given = Job.model_validate(job("a", **spec))
    assert list(job_faults(given)) == []
    assert [each.partition(":")[0] for each in job_warnings(given.spec)] == [path]
