import jsonpatch
import pytest

from maar.api import keys
from maar.api.job import Job
from maar.api.podgroup import PodGroup
from maar.webhooks.defaults import defaulted_job, group_defaults, job_defaults, queue_defaults
from maar.webhooks.rules.job_update import update_faults
from tests.support.admission import assert_faults
from tests.support.objects import job, pod_group, task, template


def defaulted(body, old=None):
    patch = job_defaults(body, Job.model_validate(body), old and Job.model_validate(old))
    return jsonpatch.apply_patch(body, patch)


def test_empty_and_zero_fields_get_their_defaults():
    tasks = [task("", 2, maxRetry=0), task("b", 3, minAvailable=0), task("", 4, minAvailable=1)]
    spec = defaulted(job("j", tasks=tasks, queue="", maxRetry=0, minAvailable=0))["spec"]
    filled = [(each["name"], each["maxRetry"], each["minAvailable"]) for each in spec.pop("tasks")]
    assert filled == [("default0", 3, 2), ("b", 3, 0), ("default2", 3, 1)]
    assert spec == {
        "queue": "default",
        "schedulerName": "volcano",
        "maxRetry": 3,
        "minAvailable": 3,
    }


def test_a_complete_job_needs_no_patch():
    tasks = [task("a", 2, maxRetry=1, minAvailable=1)]
    body = job("j", tasks=tasks, queue="q", schedulerName="s", maxRetry=9, minAvailable=2)
    assert job_defaults(body, Job.model_validate(body)) == []


@pytest.mark.parametrize(
    ("pod", "policy"),
    [
        ({}, None),
        ({"hostNetwork": True}, "ClusterFirstWithHostNet"),
        ({"hostNetwork": True, "dnsPolicy": "Default"}, "Default"),
    ],
)
def test_the_hosts_network_keeps_the_clusters_dns(pod, policy):
    spec = defaulted(job("j", tasks=[task(pod_template=template(**pod))]))["spec"]
    assert spec["tasks"][0]["template"]["spec"].get("dnsPolicy") == policy


@pytest.mark.parametrize(
    ("given", "added"),
    [
        ({"env": []}, []),
        ({"tensorflow": []}, ["svc"]),
        ({"pytorch": []}, ["svc"]),
        ({"ray": []}, ["svc"]),
        ({"mpi": []}, ["svc", "ssh"]),
        ({"mpi": [], "svc": ["--disable-network-policy"]}, ["ssh"]),
    ],
)
def test_frameworks_imply_plugins(given, added):
    expected = given | {name: [] for name in added}
    assert defaulted(job("j", plugins=given))["spec"]["plugins"] == expected


@pytest.mark.parametrize(("replicas", "minimum"), [(2, 2), (4, 4), (8, 4)])
def test_an_omitted_minimum_falls_with_the_replicas_and_never_rises(replicas, minimum):
    old = defaulted(job("j", tasks=[task(replicas=4)]))
    spec = defaulted(job("j", tasks=[task(replicas=replicas)]), old)["spec"]
    assert (spec["minAvailable"], spec["tasks"][0]["minAvailable"]) == (minimum, minimum)


def test_a_manifest_sent_again_keeps_the_name_of_its_claim():
    volume = {"mountPath": "/a", "volumeClaim": {"accessModes": ["ReadWriteOnce"]}}
    old = defaulted(job("j", volumes=[volume | {"volumeClaimName": "made"}]))
    assert defaulted(job("j", volumes=[volume]), old) == old


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({}, {"reclaimable": True, "weight": 1}),
        ({"spec": {"weight": 0}}, {"reclaimable": True, "weight": 1}),
        ({"spec": {"reclaimable": False, "weight": 7}}, {"reclaimable": False, "weight": 7}),
    ],
)
def test_queue_defaults(given, expected):
    assert jsonpatch.apply_patch(given, queue_defaults(given))["spec"] == expected


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        (("eng/dev", "2/3"), ("root/eng/dev", "1/2/3")),
        (("rooted", "2"), ("root/rooted", "1/2")),
        (("root/eng", "1/2"), ("root/eng", "1/2")),
        (("eng", ""), ("eng", "")),
    ],
)
def test_a_hierarchy_starts_at_root(given, expected):
    names = (keys.HIERARCHY, keys.HIERARCHY_WEIGHTS)
    body = {"metadata": {"annotations": dict(zip(names, given, strict=True))}}
    annotations = jsonpatch.apply_patch(body, queue_defaults(body))["metadata"]["annotations"]
    assert tuple(map(annotations.get, names)) == expected


@pytest.mark.parametrize(
    ("given", "stored", "of_namespace", "expected"),
    [
        pytest.param("default", None, "team", "team", id="the namespace's replaces default"),
        pytest.param("", None, "", "default", id="no queue at all"),
        pytest.param("own", None, "team", "own", id="a named queue stays"),
        pytest.param("default", "team", "team", "team", id="a client sends its spec again"),
        pytest.param("", "default", "team", "default", id="a group that exists stays"),
    ],
)
def test_a_groups_queue(given, stored, of_namespace, expected):
    body = pod_group("g", queue=given)
    old = PodGroup.model_validate(pod_group("g", queue=stored)) if stored else None
    patched = jsonpatch.apply_patch(body, group_defaults(body, old, of_namespace))
    assert patched["spec"] == {"minMember": 1, "queue": expected}


POD, AT_POD = "/tasks/0/template/spec", "spec.tasks[0].template.spec"
UPDATES = {
    "scaling": ({"/tasks/0/replicas": 9, "/tasks/0/minAvailable": 5, "/minAvailable": 6}, {}),
    "priority": ({"/priorityClassName": "high"}, {}),
    "the name of a claim to create": ({"/volumes/0/volumeClaimName": "made"}, {}),
    "a typed client's spelling": (
        {
            "/tasks/0/template/metadata/creationTimestamp": None,
            f"{POD}/containers/0/resources/requests/cpu": "500m",
            f"{POD}/hostNetwork": False,
            f"{POD}/volumes": [],
        },
        {},
    ),
    "the queue": ({"/queue": "other"}, {"spec.queue": "cannot change"}),
    "an image": (
        {f"{POD}/containers/0/image": "other"},
        {f"{AT_POD}.containers[0].image": "create it again"},
    ),
    "a request": (
        {f"{POD}/containers/0/resources/requests/cpu": "1"},
        {f"{AT_POD}.containers[0].resources.requests.cpu": "cannot change"},
    ),
    "a false that means something": (
        {f"{POD}/automountServiceAccountToken": False},
        {f"{AT_POD}.automountServiceAccountToken": "cannot change"},
    ),
    "a new plugin": ({"/plugins/env": []}, {"spec.plugins": "cannot change"}),
    "a new task": ({"/tasks/-": task("b")}, {"spec.tasks": "cannot change"}),
    "another claim": (
        {"/volumes/1/volumeClaimName": "other"},
        {"spec.volumes[1].volumeClaimName": "cannot change"},
    ),
    "fewer than the minimum": ({"/tasks/0/replicas": 1}, {"spec.tasks[0].minAvailable": "lower"}),
    "a minimum beyond reach": ({"/minAvailable": 3}, {"spec.minAvailable": "lower it to 2"}),
    "too many hosts": ({"/tasks/0/replicas": 10_000}, {"spec.tasks[0].replicas": "variable"}),
}


def changed(body, changes):
    patch = [{"op": "add", "path": f"/spec{at}", "value": value} for at, value in changes.items()]
    return Job.model_validate(jsonpatch.apply_patch(body, patch))


@pytest.mark.parametrize(("changes", "expected"), UPDATES.values(), ids=UPDATES)
def test_updates(changes, expected):
    volumes = [{"mountPath": "/a", "volumeClaim": {}}, {"mountPath": "/b", "volumeClaimName": "b"}]
    tasks = [task("a", 2, template(cpu=0.5))]
    old = defaulted(job("train", tasks=tasks, volumes=volumes, plugins={"svc": []}))
    assert_faults(update_faults(changed(old, changes), Job.model_validate(old)), expected)


def test_scaling_checks_the_last_pods_name_again():
    old = defaulted(job("j" * 54, tasks=[task(replicas=10)], plugins={"svc": []}))
    faults = update_faults(changed(old, {"/tasks/0/replicas": 11}), Job.model_validate(old))
    assert_faults(faults, {"spec.tasks[0].name": "64 characters"})


def test_a_job_that_was_never_admitted_can_be_scaled():
    old = job("j", plugins={"pytorch": [], "unheard-of": []}, tasks=[task("master")])
    new = changed(defaulted(old), {"/tasks/0/replicas": 2})
    assert_faults(update_faults(new, defaulted_job(old)), {})
