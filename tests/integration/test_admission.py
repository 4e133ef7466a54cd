"""Admission as a client meets it: through the API server, with the chart's hooks and roles."""

import itertools
import json
from functools import partial

import pytest
import yaml

from maar.api import keys, kinds
from maar.api.kinds import Kind
from maar.kube.client import path_of
from maar.kube.errors import ApiError, ForbiddenError
from maar.local.cluster import NAMESPACE
from maar.local.errors import LocalClusterError
from tests.support.actions import create_namespace
from tests.support.admission import (
    WEBHOOK,
    assert_faults,
    manifest,
    refusal,
    start_admission,
    warnings_of,
    with_container,
)
from tests.support.objects import job, node, pod_group, queue, task, template
from tests.support.waiting import once_accepted, wait_until


@pytest.fixture(scope="module")
def kube(control_plane):
    start_admission(control_plane)
    return control_plane.kube


@pytest.fixture
def warnings(control_plane, kube):
    return partial(warnings_of, control_plane)


def test_defaults_are_stored_and_a_dry_run_shows_them(kube):
    body = job("filled", tasks=[task("", 2), task("master")], plugins={"mpi": []}, maxRetry=0)
    shown = kube.create(kinds.JOB, body, dryRun="All")["spec"]
    assert kube.get(kinds.JOB, "default/filled") is None
    assert shown == kube.create(kinds.JOB, body)["spec"]
    assert (shown["minAvailable"], shown["maxRetry"], shown["schedulerName"]) == (3, 3, "volcano")
    assert shown["tasks"][0]["name"] == "default0"
    assert shown["plugins"] == {"mpi": [], "svc": [], "ssh": []}
    assert kube.list(kinds.POD_TEMPLATE) == []


def test_volcanos_valid_examples_are_accepted(kube, upstream):
    files = sorted((upstream / "volcano/examples").rglob("*.yaml"))
    valid = [path for path in files if path.parent.name != "invalid_jobs"]
    documents = [each for path in valid for each in yaml.safe_load_all(path.read_text()) if each]
    output = kube.kubectl("create", "--dry-run=server", *(f"--filename={path}" for path in valid))
    assert output.count("created (server dry run)") == len(documents) >= 9


@pytest.mark.parametrize("how", [["apply"], ["apply", "--server-side"], ["replace"]], ids=" ".join)
def test_a_manifest_without_defaults_scales_its_job(kube, how):
    namespace = create_namespace(kube)

    def send(verb, replicas, **pod):
        tasks = [task("", replicas, template(hostNetwork=True, **pod))]
        body = job("scaled", namespace, tasks=tasks, plugins={"tensorflow": []})
        output = kube.kubectl(*verb, "-ojson", "-f-", stdin=manifest(kinds.JOB, body))
        spec = json.loads(output)["spec"]
        return spec["tasks"][0]["replicas"], spec["minAvailable"]

    assert send(["create"] if how == ["replace"] else how, 4) == (4, 4)
    assert send(how, 6) == (6, 4)
    assert send(how, 2) == (2, 2)
    with pytest.raises(LocalClusterError, match=r"requests\.cpu: cannot change"):
        send(how, 2, cpu=1)


def test_a_queue_takes_work_only_while_it_is_an_open_leaf(kube):
    def faults(kind, build):
        return refusal(kube.create, kind, build("late", queue="door"), dryRun="All")

    assert_faults(faults(kinds.POD_GROUP, pod_group), {"spec.queue": "does not exist"})
    # At once, as when both are in one file.
    assert kube.create(kinds.QUEUE, queue("door"))["spec"]["reclaimable"] is True
    kube.create(kinds.JOB, job("early", queue="door"))
    kube.create(kinds.POD_GROUP, pod_group("early", queue="door"))

    kube.patch(kinds.QUEUE, "door", {"status": {"state": "Closing"}}, subresource="status")
    kube.create(kinds.QUEUE, queue("flap", parent="door"))
    wait_until(lambda: "child queues" in refusal_text(kube, job("late", queue="door")))
    assert_faults(faults(kinds.JOB, job), {"spec.queue": "is Closing"})
    assert_faults(faults(kinds.POD_GROUP, pod_group), {"spec.queue": "is Closing"})
    # What is inside can still change, and so can the queue.
    kube.patch(kinds.POD_GROUP, "default/early", {"spec": {"minMember": 0}})
    kube.patch(kinds.JOB, "default/early", {"spec": {"priorityClassName": "high"}})
    kube.patch(kinds.QUEUE, "door", {"spec": {"weight": 2}})


def refusal_text(kube, body):
    try:
        kube.create(kinds.JOB, body, dryRun="All")
    except ApiError as error:
        return str(error)
    return ""


def test_a_queue_serves_only_its_allowed_namespaces(control_plane, kube):
    inside, outside = create_namespace(kube), create_namespace(kube)
    body = queue("private")
    body["metadata"]["annotations"] = {keys.ALLOWED_NAMESPACES: f"other, {inside}"}
    kube.create(kinds.QUEUE, body)
    expected = {"spec.queue": f'namespace "{outside}" is not allowed'}
    for kind, build in ((kinds.JOB, job), (kinds.POD_GROUP, pod_group)):
        kube.create(kind, build("a", inside, queue="private"))
        assert_faults(refusal(kube.create, kind, build("a", outside, queue="private")), expected)

    kube.create(kinds.POD_GROUP, pod_group("moved", outside))
    move = {"spec": {"queue": "private"}}
    assert_faults(refusal(kube.patch, kinds.POD_GROUP, f"{outside}/moved", move), expected)

    # Only the operator is trusted when it says that a group is an admitted Job's.
    owned = pod_group("a-1", outside, queue="private")
    owner = {"apiVersion": kinds.JOB.api_version, "kind": "Job", "name": "a", "uid": "1"}
    owned["metadata"]["ownerReferences"] = [owner]
    assert_faults(refusal(kube.create, kinds.POD_GROUP, owned), expected)
    operator = control_plane.as_service_account(NAMESPACE, "maar-operator")
    assert operator.create(kinds.POD_GROUP, owned)
    owned["metadata"]["name"] = "podgroup-1"
    assert_faults(refusal(operator.create, kinds.POD_GROUP, owned), expected)

    mistyped = {"metadata": {"annotations": {keys.ALLOWED_NAMESPACES: "a;b"}}}
    assert len(refusal(kube.patch, kinds.QUEUE, "private", mistyped)) == 1


def test_a_namespace_names_the_queue_of_its_groups(kube):
    namespace = create_namespace(kube)
    kube.create(kinds.QUEUE, queue("home"))
    kube.patch(kinds.NAMESPACE, namespace, {"metadata": {"annotations": {keys.QUEUE_NAME: "home"}}})
    empty = {"metadata": {"name": "spark", "namespace": namespace}}
    stored = kube.create(kinds.POD_GROUP, empty)
    assert stored["spec"] == {"queue": "home"}
    assert kube.replace(kinds.POD_GROUP, stored | {"spec": {}})["spec"] == {"queue": "home"}


def test_a_hard_group_without_a_limit_is_refused_unless_a_controller_sends_it(kube, warnings):
    body = pod_group("close", networkTopology={"mode": "hard"})
    assert "has no limit" in str(refusal(kube.create, kinds.POD_GROUP, body))
    owner = {"apiVersion": "ray.io/v1", "kind": "RayCluster", "name": "ray", "uid": "1"}
    body["metadata"]["ownerReferences"] = [owner]
    [warning] = warnings(kinds.POD_GROUP, body)
    assert "has no limit" in warning


def test_the_tree_is_checked_on_create_update_and_delete(kube):
    kube.create(kinds.QUEUE, queue("org", capability={"cpu": 8}))
    greedy = queue("lab", parent="org", capability={"cpu": 9})
    assert_faults(refusal(kube.create, kinds.QUEUE, greedy), {"spec.capability[cpu]": '"org"'})
    kube.create(kinds.QUEUE, queue("lab", parent="org", weight=0))
    loop = {"spec": {"parent": "lab"}}
    assert_faults(refusal(kube.patch, kinds.QUEUE, "org", loop), {"spec.parent": "cycle"})
    for name, words in {"org": "(lab)", "default": "built in", "root": "built in"}.items():
        for options in ({}, {"dryRun": ["All"]}):
            faults = refusal(kube.delete, kinds.QUEUE, name, **options)
            assert_faults(faults, {"metadata.name": words})
    with pytest.raises(ApiError, match="built in"):
        everything = {"fieldSelector": "metadata.name=default"}
        kube.run(kube.client.send("DELETE", path_of(kinds.QUEUE), query=everything))
    kube.delete(kinds.QUEUE, "lab")
    kube.delete(kinds.QUEUE, "org")
    assert kube.get(kinds.QUEUE, "org") is None


def test_a_guarantee_beyond_the_cluster_draws_a_warning(kube, warnings):
    def promise(name, cpus, **spec):
        body = queue(name, guarantee={"resource": {"cpu": cpus}}, deserved={"cpu": cpus}, **spec)
        return warnings(kinds.QUEUE, body)

    kube.create_all(kinds.NODE, [node("a", cpu=4), node("b", cpu=4)])
    assert promise("modest", 8) == []
    assert promise("part", 8, parent="modest") == []
    [warning] = promise("grand", 10_000)
    assert "spec.guarantee.resource[cpu]: queues are guaranteed 10008 in all" in warning
    assert "the nodes have 8" in warning
    assert kube.create(kinds.JOB, job("unharmed"), dryRun="All")


def test_a_command_for_a_queue_needs_the_right_to_update_it(control_plane, kube):
    kube.kubectl("create", "role", "sender", "--verb=create,patch", "--resource=commands")
    kube.kubectl("create", "rolebinding", "sender", "--role=sender", "--group=tenants")
    only_mine = ("--verb=update", "--resource=queues", "--resource-name=mine")
    kube.kubectl("create", "clusterrole", "keeper", *only_mine)
    kube.kubectl(
        "create", "clusterrolebinding", "keeper", "--clusterrole=keeper", "--group=tenants"
    )
    tenant = control_plane.as_user("ada", ["tenants"])

    def command(kind, name, action):
        target = {"apiVersion": kind.api_version, "kind": kind.name, "name": name, "uid": "1"}
        return {
            "metadata": {"name": name, "namespace": "default"},
            "action": action,
            "target": target,
        }

    mine = command(kinds.QUEUE, "mine", "CloseQueue")
    assert once_accepted(lambda: tenant.create(kinds.COMMAND, mine), ForbiddenError)
    assert tenant.create(kinds.COMMAND, command(kinds.JOB, "train", "AbortJob"))
    theirs = command(kinds.QUEUE, "theirs", "CloseQueue")
    with pytest.raises(ForbiddenError, match='"ada" may not update queue "theirs"'):
        # The API server takes up a policy a little after storing it.
        wait_until(lambda: not tenant.create(kinds.COMMAND, theirs, dryRun="All"))
    with pytest.raises(ForbiddenError, match="theirs"):
        tenant.patch(kinds.COMMAND, "default/mine", {"target": theirs["target"]})


def test_settings_are_checked(kube):
    body = {"metadata": {"name": "default"}, "spec": {"actions": "enqueue, alocate"}}
    faults = refusal(kube.create, kinds.SCHEDULER_CONFIG, body)
    assert_faults(faults, {"spec.actions": 'did you mean "allocate"'})
    kube.create(kinds.SCHEDULER_CONFIG, body | {"spec": {"verbosity": 5}})
    misspelt = {"spec": {"tiers": [{"plugins": [{"name": "gnag"}]}]}}
    faults = refusal(kube.patch, kinds.SCHEDULER_CONFIG, "default", misspelt)
    assert_faults(faults, {"spec.tiers[0].plugins[0].name": '"gang"'})


def test_the_log_holds_no_value_from_a_template(control_plane, kube):
    config = {"metadata": {"name": "default"}, "spec": {"verbosity": 5}}
    kube.apply(kinds.SCHEDULER_CONFIG, config)
    log = control_plane.children["webhook"].log
    pod = with_container(env=[{"name": "TOKEN", "value": "hunter2"}])
    quiet = job("quiet", tasks=[task(pod_template=pod)])
    wait_until(lambda: kube.create(kinds.JOB, quiet, dryRun="All") and 'name="quiet"' in log())
    refusal(
        kube.create, kinds.JOB, job("loud", tasks=[task("a", 1, template(dnsPolicy="hunter2"))])
    )
    wait_until(lambda: 'name="loud"' in log())
    assert "hunter2" not in log()


def test_a_check_that_cannot_be_made_is_not_blamed_on_the_job(kube):
    role = Kind("rbac.authorization.k8s.io/v1", "Role", "roles")
    key = f"{NAMESPACE}/{WEBHOOK}"
    rules = kube.get(role, key)["rules"]
    images = (f"unseen:{number}" for number in itertools.count())

    def answer():
        pod = with_container(image=next(images))
        return refusal_text(kube, job("unlucky", tasks=[task(pod_template=pod)]))

    kube.patch(role, key, {"rules": [r for r in rules if r["resources"] != ["podtemplates"]]})
    try:
        text = wait_until(answer)
    finally:
        kube.patch(role, key, {"rules": rules})
        wait_until(lambda: not answer())
    assert "podtemplates is forbidden" in text
    assert "not a fault in what you sent" in text


def test_nesting_is_served_up_to_its_limit(kube):
    def nested(levels):
        value = json.loads('{"a":' * levels + "0" + "}" * levels)
        return job("deep", tasks=[task(pod_template=template(extra=value))])

    with pytest.raises(ApiError, match="nested over 200 levels"):
        kube.create(kinds.JOB, nested(195))
    kube.create(kinds.JOB, nested(194))
    assert kube.patch(kinds.JOB, "default/deep", {"spec": {"priorityClassName": "high"}})
