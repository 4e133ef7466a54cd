"""Pods that name no PodGroup, from Kubernetes' own controllers."""

import pytest

from maar.api import keys, kinds
from tests.support import objects
from tests.support.actions import end_pod
from tests.support.events import wait_for_event
from tests.support.queues import Queues
from tests.support.waiting import stays, wait_until


class Tenant:
    """A namespace, and the workload named `app` in it."""

    def __init__(self, kube, namespace, queues):
        self.kube, self.namespace, self.queues = kube, namespace, queues
        self.key = f"{namespace}/app"

    def run(self, kind, *, minimum=None, queue=None, cpu=1, pod=None, **spec):
        annotations = {keys.QUEUE_NAME: queue} if queue else {}
        template = objects.template(
            cpu=cpu, annotations=annotations, schedulerName="volcano", **pod or {}
        )
        if kind != kinds.BATCH_JOB:
            template["metadata"]["labels"] = {"app": "app"}
            template["spec"]["restartPolicy"] = "Always"
            spec["selector"] = {"matchLabels": {"app": "app"}}
        metadata = {"name": "app", "namespace": self.namespace}
        if minimum is not None:
            metadata["annotations"] = {keys.GROUP_MIN_MEMBER: str(minimum)}
        return self.kube.create(
            kind, {"metadata": metadata, "spec": {"template": template, **spec}}
        )

    def roll(self, revision):
        template = {"metadata": {"annotations": {"revision": str(revision)}}}
        self.kube.patch(kinds.DEPLOYMENT, self.key, {"spec": {"template": template}})

    def pods(self):
        return self.kube.list(kinds.POD, self.namespace)

    def delete_pods(self):
        for pod in self.pods():
            self.kube.delete(kinds.POD, kinds.key_of(pod), gracePeriodSeconds=0)

    def groups(self):
        return self.kube.list(kinds.POD_GROUP, self.namespace)

    def describe(self):
        return self.kube.kubectl("get", "pods,podgroups,events", "-n", self.namespace)

    def settled(self, count, *, phase="Running", revision=None):
        """Waits for just so many pods in that phase, all in the only group, and returns it."""
        __tracebackhide__ = True

        def only_group():
            pods, groups = self.pods(), self.groups()
            assert len(groups) == 1
            expected = (phase, groups[0]["metadata"]["name"], revision and str(revision), None)
            assert [_standing(pod) for pod in pods] == [expected] * count
            return groups[0]

        return wait_until(only_group, describe=self.describe)


def _standing(pod):
    annotations = pod["metadata"].get("annotations", {})
    group, revision = annotations.get(keys.GROUP_NAME), annotations.get("revision")
    return pod["status"]["phase"], group, revision, pod["metadata"].get("deletionTimestamp")


@pytest.fixture
def tenant(cluster, namespace):
    with Queues(cluster.kube, prefix=f"{namespace}-") as queues:
        yield Tenant(cluster.kube, namespace, queues)


def test_a_bare_pod_has_a_group_for_as_long_as_it_exists(tenant):
    kube, namespace = tenant.kube, tenant.namespace
    other = {"schedulerName": "default-scheduler", "labels": {keys.JOB_NAME: "look-alike"}}
    kube.create(kinds.POD, objects.pod("other", namespace, **other))
    pod = kube.create(kinds.POD, objects.pod("app", namespace, cpu="500m"))
    wait_until(lambda: kube.get(kinds.POD, tenant.key)["status"]["phase"] == "Running")
    (group,) = tenant.groups()
    assert group["metadata"]["name"] == f"podgroup-{pod['metadata']['uid']}"
    assert group["spec"] == {"minMember": 1, "minResources": {"cpu": "500m"}, "queue": "default"}

    kube.delete(kinds.POD_GROUP, kinds.key_of(group))
    wait_until(tenant.groups)
    kube.delete(kinds.POD, tenant.key)
    wait_until(lambda: not tenant.groups())


def test_a_stateful_set_is_a_gang_and_loses_its_group_at_zero(tenant):
    owner = tenant.run(kinds.STATEFUL_SET, minimum=3, replicas=3, podManagementPolicy="Parallel")
    group = tenant.settled(3)
    assert group["metadata"]["name"] == f"podgroup-{owner['metadata']['uid']}"
    assert (group["spec"]["minMember"], group["spec"]["minResources"]) == (3, {"cpu": "3"})
    tenant.kube.patch(kinds.STATEFUL_SET, tenant.key, {"spec": {"replicas": 0}})
    wait_until(lambda: not tenant.groups())


def test_a_batch_job_runs_in_waves_to_its_last_lone_pod(tenant):
    tenant.run(kinds.BATCH_JOB, minimum=2, parallelism=2, completions=3, pod={"run_time": "10ms"})
    tenant.settled(3, phase="Succeeded")


def test_a_batch_jobs_last_pod_does_not_wait_for_finished_pods_that_are_gone(tenant):
    kube, queue = tenant.kube, tenant.queues.add("gate")
    tenant.run(kinds.BATCH_JOB, minimum=2, queue=queue, parallelism=2, completions=3)
    tenant.settled(2)
    tenant.queues.command(queue, "CloseQueue")
    tenant.queues.wait_for({queue: "Closing"})
    first_wave = [kinds.key_of(pod) for pod in tenant.pods()]
    for key in first_wave:
        end_pod(kube, key)
    wait_until(lambda: kube.get(kinds.BATCH_JOB, tenant.key)["status"].get("succeeded") == 2)
    for key in first_wave:
        kube.delete(kinds.POD, key)
    tenant.settled(1, phase="Pending")
    tenant.queues.command(queue, "OpenQueue")
    wait_until(lambda: tenant.settled(1)["spec"]["minMember"] == 1)


def test_a_stateful_set_made_again_over_its_orphans_can_replace_one(tenant):
    kube, spec = tenant.kube, {"minimum": 3, "replicas": 3, "podManagementPolicy": "Parallel"}
    tenant.run(kinds.STATEFUL_SET, **spec)
    tenant.settled(3)
    kube.delete(kinds.STATEFUL_SET, tenant.key, propagationPolicy="Orphan")
    wait_until(lambda: not kube.get(kinds.STATEFUL_SET, tenant.key))
    tenant.run(kinds.STATEFUL_SET, **spec)
    wait_until(lambda: all(pod["metadata"].get("ownerReferences") for pod in tenant.pods()))

    kube.delete(kinds.POD, f"{tenant.key}-0", gracePeriodSeconds=0)
    wait_until(
        lambda: [pod["status"]["phase"] for pod in tenant.pods()] == ["Running"] * 3,
        describe=tenant.describe,
    )
    tenant.delete_pods()
    wait_until(lambda: tenant.settled(3)["spec"]["minMember"] == 3)


def test_a_daemon_set_gives_its_pods_one_group(tenant):
    """The local cluster runs no DaemonSet controller, so the test makes the pods."""
    owner = tenant.run(kinds.DAEMON_SET, minimum=2)
    reference = {"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "app", "controller": True}
    for name in ("a", "b"):
        pod = objects.pod(name, tenant.namespace, cpu=1)
        pod["metadata"]["ownerReferences"] = [reference | {"uid": owner["metadata"]["uid"]}]
        tenant.kube.create(kinds.POD, pod)
    assert tenant.settled(2)["spec"]["minMember"] == 2


def test_old_revisions_hold_no_quota(tenant):
    queue = tenant.queues.add("capped", capability={"cpu": "4"})
    tenant.run(kinds.DEPLOYMENT, queue=queue, replicas=1)
    tenant.settled(1)
    for revision in range(1, 6):
        tenant.roll(revision)
        tenant.settled(1, revision=revision)

    def books():
        status = tenant.kube.get(kinds.QUEUE, queue)["status"]
        counts = [status[phase] for phase in ("pending", "inqueue", "running")]
        return status.get("allocated", {}).get("cpu"), counts

    wait_until(lambda: books() == ("1", [0, 0, 1]), describe=books)


@pytest.mark.parametrize("size", [2, 4])
def test_a_gang_deployment_rolls_although_its_surge_is_below_its_minimum(tenant, size):
    tenant.run(kinds.DEPLOYMENT, minimum=size, replicas=size)
    assert tenant.settled(size)["spec"]["minMember"] == size
    tenant.roll(1)
    wait_until(lambda: tenant.settled(size, revision=1)["spec"]["minMember"] == size)


def test_a_rollout_that_cannot_form_a_gang_names_the_surge(tenant):
    tenant.run(kinds.DEPLOYMENT, minimum=2, replicas=2, pod={"nodeSelector": {"no": "such"}})
    tenant.settled(2, phase="Pending")
    fixed = {"spec": {"template": {"spec": {"nodeSelector": None}}}}
    tenant.kube.patch(kinds.DEPLOYMENT, tenant.key, fixed)
    assert "maxSurge" in wait_for_event(tenant.kube, tenant.namespace, "app", "SurgeBelowMinMember")
    stays(lambda: not any(pod["spec"].get("nodeName") for pod in tenant.pods()), seconds=0.3)

    surge = {"spec": {"strategy": {"rollingUpdate": {"maxSurge": "100%"}}}}
    tenant.kube.patch(kinds.DEPLOYMENT, tenant.key, surge)
    tenant.settled(2)


def test_a_minimum_above_the_replicas_is_named_and_can_be_corrected(tenant):
    tenant.run(kinds.DEPLOYMENT, minimum=3, replicas=2)
    assert "replicas is 2" in wait_for_event(tenant.kube, tenant.namespace, "app", "TooFewPods")
    corrected = {"metadata": {"annotations": {keys.GROUP_MIN_MEMBER: "2"}}}
    tenant.kube.patch(kinds.DEPLOYMENT, tenant.key, corrected)
    assert tenant.settled(2)["spec"]["minMember"] == 2


def test_scaling_to_zero_and_back_quickly_strands_no_pod(tenant):
    tenant.run(kinds.DEPLOYMENT, replicas=1)

    def has(count):
        live = [pod for pod in tenant.pods() if "deletionTimestamp" not in pod["metadata"]]
        return len(live) == count

    for replicas in (0, 1) * 50:
        tenant.kube.patch(kinds.DEPLOYMENT, tenant.key, {"spec": {"replicas": replicas}})
        wait_until(lambda replicas=replicas: has(replicas))
    tenant.settled(1)


def test_a_group_left_with_one_finished_pod_releases_its_quota(tenant):
    kube, namespace = tenant.kube, tenant.namespace
    queue = tenant.queues.add("capped", capability={"cpu": "31"})
    spec = {"queue": queue, "min_member": 31, "minResources": {"cpu": "31"}}
    kube.create(kinds.POD_GROUP, objects.pod_group("big", namespace, **spec))
    names = [f"big-{index}" for index in range(31)]
    kube.create_all(kinds.POD, (objects.pod(name, namespace, group="big", cpu=1) for name in names))
    tenant.settled(31)
    waiter = objects.pod("app", namespace, cpu=31, annotations={keys.QUEUE_NAME: queue})
    kube.create(kinds.POD, waiter)
    wait_until(lambda: len(tenant.groups()) == 2)
    assert not kube.get(kinds.POD, tenant.key)["spec"].get("nodeName")

    end_pod(kube, f"{namespace}/{names[0]}")
    for name in names[1:]:
        kube.delete(kinds.POD, f"{namespace}/{name}", gracePeriodSeconds=0)
    wait_until(
        lambda: kube.get(kinds.POD, tenant.key)["status"]["phase"] == "Running",
        timeout=20,
        describe=tenant.describe,
    )


def test_a_pod_says_why_its_queue_refuses_it_and_starts_once_that_changes(tenant):
    kube, namespace, queue = tenant.kube, tenant.namespace, tenant.queues.name("late")

    def refused_for(words):
        assert queue in wait_for_event(kube, namespace, "app", "PodGroupError", words)
        assert not tenant.groups()

    def allow(namespaces):
        annotations = {keys.ALLOWED_NAMESPACES: namespaces}
        kube.patch(kinds.QUEUE, queue, {"metadata": {"annotations": annotations}})

    kube.create(kinds.POD, objects.pod("app", namespace, annotations={keys.QUEUE_NAME: queue}))
    refused_for("does not exist")
    tenant.queues.add("late", annotations={keys.ALLOWED_NAMESPACES: "others"})
    refused_for(keys.ALLOWED_NAMESPACES)
    tenant.queues.command(queue, "CloseQueue")
    tenant.queues.wait_for({queue: "Closed"})
    allow(f"others, {namespace}")
    refused_for("Closed")
    tenant.queues.command(queue, "OpenQueue")
    assert tenant.settled(1)["spec"]["queue"] == queue


def test_a_pod_that_names_no_queue_gets_its_namespaces(tenant):
    queue = tenant.queues.add("own")
    annotated = {"metadata": {"annotations": {keys.QUEUE_NAME: queue}}}
    tenant.kube.patch(kinds.NAMESPACE, tenant.namespace, annotated)
    tenant.run(kinds.DEPLOYMENT, replicas=2)
    assert tenant.settled(2)["spec"]["queue"] == queue
