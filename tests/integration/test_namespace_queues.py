"""NamespaceQueues, caps for node groups and the allocation gate, from the manual's examples."""

from functools import partial

import pytest
import yaml

from maar.api import keys, kinds
from maar.api.autoscaling import GROUP_LABEL
from maar.api.kinds import key_of
from maar.kube.errors import ForbiddenError
from maar.snapshot.bodies import merged
from tests.support import objects, workflows
from tests.support.actions import end_pod
from tests.support.admission import assert_faults, refusal, warnings_of
from tests.support.docs import yaml_example
from tests.support.jobs import SubmittedJob
from tests.support.objects import GPU, namespace_queue, task, template
from tests.support.queues import Queues
from tests.support.simulating import maar
from tests.support.waiting import once_accepted, wait_for_value, wait_until

GATE, OTHER_GATE = {"name": keys.ALLOCATION_GATE}, {"name": "example.com/gate"}


@pytest.fixture
def queues(cluster, namespace):
    with Queues(cluster.kube, prefix=f"{namespace}-") as queues:
        yield queues
    for each in cluster.kube.list(kinds.NAMESPACE_QUEUE, namespace):
        cluster.kube.delete(kinds.NAMESPACE_QUEUE, key_of(each))


@pytest.fixture
def tenant(cluster, namespace):
    """It has the role `edit` in the namespace."""
    binding = "create", "rolebinding", "ada", "--clusterrole=edit", "--user=ada"
    cluster.kube.kubectl(*binding, "-n", namespace)
    tenant = cluster.as_user("ada")
    once_accepted(lambda: tenant.list(kinds.NAMESPACE_QUEUE, namespace), ForbiddenError)
    return tenant


def example(containing):
    return list(yaml.safe_load_all(yaml_example("queues.md", containing=containing)))


def ready(kube, key):
    status = kube.get(kinds.NAMESPACE_QUEUE, key)["status"]
    (condition,) = (each for each in status["conditions"] if each["type"] == "Ready")
    return status["state"], condition["reason"]


def waiting(kube, key):
    """Its reason and its gates."""
    pod = kube.get(kinds.POD, key)
    (condition,) = (each for each in pod["status"]["conditions"] if each["type"] == "PodScheduled")
    return condition.get("reason"), pod["spec"].get("schedulingGates", [])


def test_a_tenant_divides_its_share(cluster, namespace, queues, tenant):
    kube = cluster.kube
    lab = queues.add("lab", allowedNamespaces=[namespace], capability={GPU: "8"})
    for body in example("kind: NamespaceQueue"):
        body["metadata"]["namespace"] = namespace
        body["spec"]["parent"] = body["spec"]["parent"].replace("research", lab)
        tenant.create(kinds.NAMESPACE_QUEUE, body)
    submit = partial(SubmittedJob, tenant, namespace, task("w", 2, template(gpu=1)))
    first = submit(name="first", queue="namespace/notebooks")
    first.wait_for("Running")
    second = submit(name="second", queue="namespace/notebooks")
    second.wait_for("Pending", saying=f'"{namespace}/notebooks" is capped at 2 {GPU}')
    assert first.pods()["w-0"]["metadata"]["labels"][keys.JOB_QUEUE] == "namespace_notebooks"

    def use(kind, key):
        status = kube.get(kind, key)["status"]
        return status["allocated"][GPU], status["running"], status["pending"]

    for name in ("notebooks", "team"):
        wait_for_value(partial(use, kinds.NAMESPACE_QUEUE, f"{namespace}/{name}"), ("2", 1, 1))
    wait_for_value(lambda: use(kinds.QUEUE, lab), ("2", 1, 1))
    assert ready(kube, f"{namespace}/notebooks") == ("Open", "Ready")
    assert (
        f"{namespace}/notebooks"
        in maar("queue", "list", f"--kubeconfig={cluster.kubeconfig}").stdout
    )
    answer = maar("explain", "job/second", "-n", namespace, f"--kubeconfig={cluster.kubeconfig}")
    assert "kubectl patch namespacequeue notebooks" in answer.stdout

    kube.patch(kinds.QUEUE, lab, {"spec": {"allowedNamespaces": []}})
    wait_for_value(lambda: ready(kube, f"{namespace}/notebooks"), ("Open", "NamespaceNotAllowed"))
    second.wait_for("Pending", saying="spec.allowedNamespaces")
    for name in first.pods():
        end_pod(kube, f"{first.key}-{name}")
    first.wait_for("Completed")
    assert not second.pods()
    kube.patch(kinds.QUEUE, lab, {"spec": {"allowedNamespaces": ["*"]}})
    second.wait_for("Running")
    queues.command(lab, "CloseQueue")
    wait_for_value(lambda: ready(kube, f"{namespace}/notebooks"), ("Closing", "QueueClosing"))
    queues.wait_for({lab: "Closing"})


def test_a_tenant_cannot_get_round_the_rules(cluster, namespace, queues, tenant):
    kube = cluster.kube
    lab = queues.add(
        "lab", allowedNamespaces=["*"], annotations={keys.ALLOWED_PRIORITY_CLASSES: "low"}
    )
    foreign = queues.add("foreign", allowedNamespaces=["other"])
    listed = queues.add(
        "listed", allowedNamespaces=["*"], annotations={keys.ALLOWED_NAMESPACES: "x"}
    )

    def own(name, parent):
        return namespace_queue(name, namespace, parent=parent)

    for parent, words in {
        f"cluster/{foreign}": "spec.allowedNamespaces",
        f"cluster/{listed}": keys.ALLOWED_NAMESPACES,
        "cluster/root": "cannot be the root",
        "cluster/absent": "does not exist",
        "other/x": "names no parent",
        "x": "is itself",
    }.items():
        faults = refusal(tenant.create, kinds.NAMESPACE_QUEUE, own("x", parent))
        assert_faults(faults, {"spec.parent": words})
    (warning,) = warnings_of(cluster, kinds.NAMESPACE_QUEUE, own("x", "team"))
    assert f'create NamespaceQueue "{namespace}/team"' in warning
    tenant.create(kinds.NAMESPACE_QUEUE, own("team", f"cluster/{lab}"))
    key, moved = f"{namespace}/team", {"spec": {"parent": f"cluster/{foreign}"}}
    assert "spec.parent" in refusal(tenant.patch, kinds.NAMESPACE_QUEUE, key, moved)
    with pytest.raises(ForbiddenError):
        tenant.patch(kinds.NAMESPACE_QUEUE, key, {"status": {"running": 1}}, subresource="status")

    for queue, words in {
        "namespace/absent": "does not exist",
        "namespace/team": "has child queues",
        f"{namespace}/x": "does not exist",
        "namespace/../other/x": "",
    }.items():
        faults = refusal(tenant.create, kinds.JOB, objects.job("j", namespace, queue=queue))
        assert_faults(faults, {"spec.queue": words})
    high = {"priorityClassName": "high"}
    for kind, build in ((kinds.JOB, objects.job), (kinds.POD_GROUP, objects.pod_group)):
        body = build("j", namespace, queue="namespace/x", **high)
        assert list(refusal(tenant.create, kind, body)) == ["spec.priorityClassName"]
        tenant.create(kind, build("j", namespace, queue="namespace/x"))
        faults = refusal(tenant.patch, kind, f"{namespace}/j", {"spec": high})
        assert list(faults) == ["spec.priorityClassName"]
    kube.delete(kinds.QUEUE, lab)
    wait_for_value(lambda: ready(kube, key), ("Open", "ParentNotFound"))


def test_the_time_limits_of_the_queue_above_hold(cluster, namespace, queues, tenant):
    lab = queues.add("lab", allowedNamespaces=["*"], annotations={keys.MAX_TIME_LIMIT: "1h"})
    own = namespace_queue("x", namespace, parent=f"cluster/{lab}")
    own["metadata"]["annotations"] = {keys.MAX_TIME_LIMIT: "9h"}
    (warning,) = warnings_of(cluster, kinds.NAMESPACE_QUEUE, own)
    assert "has no effect here" in warning
    longer = {"metadata": {"annotations": {keys.TIME_LIMIT: "2h"}}}
    path, words = f"metadata.annotations[{keys.TIME_LIMIT}]", f'maximum of queue "{lab}", 1h'
    for kind, build in ((kinds.JOB, objects.job), (kinds.POD_GROUP, objects.pod_group)):
        body = build("j", namespace, queue="namespace/x")
        assert_faults(refusal(tenant.create, kind, merged(body, longer)), {path: words})
        tenant.create(kind, body)
        assert_faults(refusal(tenant.patch, kind, f"{namespace}/j", longer), {path: words})

    spec = workflows.job_spec(run_time="1h", queue="namespace/x")
    cron = workflows.cron_job("c", "@yearly", namespace, job=spec)
    tenant.create(kinds.CRON_JOB, cron)
    patch = {"spec": {"jobTemplate": longer}}
    faults = refusal(tenant.patch, kinds.CRON_JOB, f"{namespace}/c", patch)
    assert_faults(faults, {f"spec.jobTemplate.{path}": words})
    step = workflows.template("s", namespace, queue="namespace/x")
    tenant.create(kinds.JOB_TEMPLATE, merged(step, longer))
    flow = workflows.flow("f", workflows.step("s"), namespace=namespace)
    assert_faults(refusal(tenant.create, kinds.JOB_FLOW, flow), {"spec.flows[0]": words})

    def bound_pod():
        pods = cluster.kube.list(kinds.POD, namespace)
        return next(
            (p for p in pods if p["metadata"]["name"][0] == "c" and p["spec"]["nodeName"]), None
        )

    workflows.make_due(cluster.kube, f"{namespace}/c")
    pod = wait_until(bound_pod)
    assert keys.DEADLINE in pod["metadata"]["annotations"]
    assert "MAAR_DEADLINE" in [each["name"] for each in pod["spec"]["containers"][0]["env"]]


def test_a_cap_for_a_node_group(cluster, namespace, queues):
    kube, (body,) = cluster.kube, example(keys.NODE_GROUP_LIMITS)
    queue = queues.add("capped", annotations=body["metadata"]["annotations"])
    broken = {"metadata": {"annotations": {keys.NODE_GROUP_LIMITS: "h100: 4"}}}
    (message,) = refusal(kube.patch, kinds.QUEUE, queue, broken).values()
    assert "write JSON like" in message

    def label(group):
        for name in ("node-0", "node-1"):
            kube.patch(kinds.NODE, name, {"metadata": {"labels": {GROUP_LABEL: group}}})

    label("h100")
    try:
        workers = task("w", 3, template(gpu=1, nodeSelector={GROUP_LABEL: "h100"}))
        first = SubmittedJob(kube, namespace, workers, name="first", queue=queue)
        first.wait_for("Running")
        second = SubmittedJob(kube, namespace, workers, name="second", queue=queue)
        rule = f'is capped at 4 {GPU} in node group "h100"; the gang needs 3 {GPU}, and 1 is left'
        second.wait_for("Pending", saying=rule)
        for name in first.pods():
            first.end(name)
        second.wait_for("Running")
    finally:
        label(None)


def test_the_gate_opens_when_the_queue_has_room(cluster, namespace, queues, tenant):
    kube, queue = cluster.kube, queues.add("small", capability={"cpu": "1"})

    def submit(name, **spec):
        (body,) = example(keys.ALLOCATION_GATE)
        body["metadata"] |= {"name": name, "namespace": namespace}
        body["metadata"]["annotations"][keys.QUEUE_NAME] = queue
        created = tenant.create(kinds.POD, body | {"spec": body["spec"] | spec})
        assert (GATE in created["spec"].get("schedulingGates", ())) == ("schedulerName" not in spec)
        return key_of(created)

    def runs(key):
        wait_until(lambda: kube.get(kinds.POD, key)["status"]["phase"] == "Running")

    submit("foreign", schedulerName="other")
    runs(first := submit("first"))
    homeless = submit("homeless", nodeSelector={"pool": "none"})
    wait_for_value(lambda: waiting(kube, homeless), ("OverQuota", [GATE]))
    end_pod(kube, first)
    wait_for_value(lambda: waiting(kube, homeless), ("Unschedulable", []))
    held = submit("held", schedulingGates=[OTHER_GATE])
    assert waiting(kube, held) == ("SchedulingGated", [OTHER_GATE, GATE])
    tenant.patch(kinds.POD, held, {"spec": {"schedulingGates": [GATE]}})
    runs(held)

    # Without its gate, a pod is held to the quota all the same.
    eager = submit("eager")
    tenant.patch(kinds.POD, eager, {"spec": {"schedulingGates": None}})
    wait_for_value(lambda: waiting(kube, eager), ("OverQuota", []))


def test_a_gang_of_gated_pods_starts_whole(cluster, namespace):
    gated = template(cpu=1, annotations={keys.ALLOCATION_GATE: "true"})
    SubmittedJob(cluster.kube, namespace, task("w", 3, gated)).wait_for("Running", running=3)
