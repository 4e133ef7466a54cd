"""The gangs of other APIs, on a cluster with the real batch Job and StatefulSet controllers.

The tests stand in for the controllers of JobSet and LeaderWorkerSet, with the labels that their
source gives. The CRDs are stand-ins, and come only once the operator runs.
"""

import asyncio
import dataclasses
import time
from functools import partial

import msgspec
import pytest

from maar.api import keys, kinds
from maar.api.kinds import Kind
from maar.api.podgroup import PodGroup
from maar.api.views import PodView, SchedulingGroup
from maar.explain.answer import explain
from maar.kube.errors import NotFoundError
from maar.kube.events import EventRecorder
from maar.kube.informer import Informer
from maar.kube.store import Store
from maar.operator.caches import Caches
from maar.operator.podgroup.adapted_controller import AdaptedGroupController
from maar.operator.podgroup.adapters import coscheduling, jobset, lws, native
from maar.simulate.export import manifests_of
from maar.snapshot.reading import read_snapshot
from tests.support import objects
from tests.support.actions import end_pod
from tests.support.gang_apis import (
    coscheduled_group,
    job_set,
    leader_worker_set,
    native_group,
    replicated,
    stand_in_crd,
    template,
)
from tests.support.queues import Queues
from tests.support.simulating import maar, simulate
from tests.support.waiting import once_accepted, wait_for_value, wait_until


class Tenant:
    def __init__(self, kube, namespace):
        self.kube, self.namespace, self.installed = kube, namespace, []

    def install(self, kind):
        self.kube.create(kinds.CRD, stand_in_crd(kind))
        self.installed.append(kind)

    def uninstall(self):
        """Discovery trails the CRD, and the next test may walk through it."""
        kind = self.installed.pop()
        self.kube.delete(kinds.CRD, name := kind.group_resource)
        wait_for_value(partial(self.kube.get, kinds.CRD, name), None)
        served = partial(self.kube.client.send, "GET", "/apis")
        wait_until(lambda: kind.api_version.encode() not in self.kube.run(served()))

    def create(self, kind, body):
        body["metadata"]["namespace"] = self.namespace
        return once_accepted(lambda: self.kube.create(kind, body), NotFoundError)

    def patch(self, kind, name, patch, **options):
        self.kube.patch(kind, f"{self.namespace}/{name}", patch, **options)

    def pods(self):
        return self.kube.list(kinds.POD, self.namespace)

    def running(self):
        return sum(pod["status"]["phase"] == "Running" for pod in self.pods())

    def groups(self):
        return self.kube.list(kinds.POD_GROUP, self.namespace)

    def minimums(self):
        return sorted(group["spec"]["minMember"] for group in self.groups())

    def said(self):
        """Why pods wait."""
        conditions = (each for pod in self.pods() for each in pod["status"].get("conditions", ()))
        return " ".join(f"{c['reason']}: {c['message']}" for c in conditions if "message" in c)

    def explain(self, reference):
        return maar(
            "explain", reference, "-n", self.namespace, f"--kubeconfig={self.kube.kubeconfig}"
        )

    def make_jobs(self, owner, name, attempt=0):
        (job,) = (each for each in owner["spec"]["replicatedJobs"] if each["name"] == name)
        spec, metadata = job["template"]["spec"], owner["metadata"]
        for index in range(job["replicas"]):
            spec["template"]["metadata"]["labels"] = {
                jobset.NAME: metadata["name"],
                jobset.UID: metadata["uid"],
                jobset.ATTEMPT: str(attempt),
                jobset.REPLICATED_JOB: name,
                jobset.JOB_INDEX: str(index),
            }
            reference = {"apiVersion": owner["apiVersion"], "kind": "JobSet", "controller": True}
            reference |= {"name": metadata["name"], "uid": metadata["uid"]}
            body = {"metadata": {"name": f"{metadata['name']}-{name}-{index}"}}
            body["metadata"]["ownerReferences"] = [reference]
            self.create(kinds.BATCH_JOB, body | {"spec": spec | {"completionMode": "Indexed"}})

    def make_stateful_set(self, name, replicas, labels, *, size, start=0):
        pod = template(cpu=1, labels=labels, annotations={lws.SIZE: str(size)})
        pod["spec"]["restartPolicy"] = "Always"
        spec = {"replicas": replicas, "template": pod, "selector": {"matchLabels": labels}}
        spec |= {"podManagementPolicy": "Parallel", "ordinals": {"start": start}}
        self.create(kinds.STATEFUL_SET, {"metadata": {"name": name}, "spec": spec})


@pytest.fixture
def tenant(cluster, namespace):
    tenant = Tenant(cluster.kube, namespace)
    yield tenant
    while tenant.installed:
        tenant.uninstall()


def test_a_jobset_starts_in_stages_and_again_after_a_restart(tenant):
    tenant.install(jobset.JOB_SET)
    workers = replicated("workers", 2, 2, after={"head": "Ready"})
    owner = tenant.create(jobset.JOB_SET, job_set("s", replicated("head"), workers))
    tenant.make_jobs(owner, "head")
    wait_for_value(tenant.running, 1)
    (first,) = tenant.groups()
    assert (first["spec"]["minMember"], first["spec"]["minResources"]["cpu"]) == (1, "5")
    status = {"replicatedJobsStatus": [{"name": "head", "ready": 1}]}
    tenant.patch(jobset.JOB_SET, "s", {"status": status}, subresource="status")
    wait_for_value(tenant.minimums, [5])
    tenant.make_jobs(owner, "workers")
    wait_for_value(tenant.running, 5)

    status = {"restarts": 1, "replicatedJobsStatus": []}
    tenant.patch(jobset.JOB_SET, "s", {"status": status}, subresource="status")
    for job in tenant.kube.list(kinds.BATCH_JOB, tenant.namespace):
        tenant.kube.delete(kinds.BATCH_JOB, kinds.key_of(job), propagationPolicy="Background")
    wait_for_value(tenant.groups, [])
    tenant.make_jobs(owner, "head", attempt=1)
    wait_for_value(tenant.running, 1)
    assert tenant.minimums() == [1]
    wait_until(lambda: "is running" in tenant.explain("jobset/s").stdout)
    assert 'no gang for JobSet "t"' in tenant.explain("jobset.jobset.x-k8s.io/t").stderr


@pytest.mark.extended
def test_a_replacement_does_not_wait_for_an_index_that_failed_for_good(tenant):
    tenant.install(jobset.JOB_SET)
    workers = replicated("w", size=3)
    workers["template"]["spec"]["backoffLimitPerIndex"] = 0
    ignore = {"action": "Ignore", "onExitCodes": {"operator": "In", "values": [7]}}
    workers["template"]["spec"]["podFailurePolicy"] = {"rules": [ignore]}
    tenant.make_jobs(tenant.create(jobset.JOB_SET, job_set("s", workers)), "w")
    wait_for_value(tenant.running, 3)
    first, second, _ = map(kinds.key_of, tenant.pods())
    end_pod(tenant.kube, first, exit_code=1)
    wait_for_value(tenant.minimums, [2])
    end_pod(tenant.kube, second, exit_code=7)
    wait_until(lambda: len(tenant.pods()) == 4 and tenant.running() == 2)


@pytest.mark.extended
def test_a_gang_runs_on_when_its_api_is_removed(tenant):
    def add_pod(name, **options):
        tenant.create(kinds.POD, objects.pod(name, cpu=1, **options))

    member = {"labels": {keys.COSCHEDULING_GROUP: "g"}}
    tenant.install(coscheduling.POD_GROUP)
    tenant.create(coscheduling.POD_GROUP, coscheduled_group("g", 2))
    for name in "ab":
        add_pod(name, **member)
    wait_for_value(tenant.running, 2)
    tenant.uninstall()
    wait_until(lambda: all(keys.MISSING_SOURCE in str(each) for each in tenant.groups()))
    add_pod("c", **member)
    add_pod("other")
    wait_until(lambda: "does not serve that API" in tenant.said())
    wait_for_value(tenant.running, 3)

    tenant.install(coscheduling.POD_GROUP)
    tenant.create(coscheduling.POD_GROUP, coscheduled_group("g", 3))
    wait_for_value(tenant.running, 4)


@pytest.mark.extended
def test_a_replica_is_a_gang_through_a_rolling_update_and_a_scale_down(tenant):
    def make_replica(index, revision, size, *, with_workers=True):
        labels = {lws.NAME: "s", lws.GROUP_INDEX: str(index), lws.REVISION: revision}
        name = f"{revision}-{index}"
        tenant.make_stateful_set(name, 1, labels | {lws.WORKER_INDEX: "0"}, size=size)
        if with_workers:
            make_workers(index, revision, size)

    def make_workers(index, revision, size):
        labels = {lws.NAME: "s", lws.GROUP_INDEX: str(index), lws.REVISION: revision}
        labels[lws.WORKER_INDEX] = "1"
        tenant.make_stateful_set(f"{revision}-{index}-w", size - 1, labels, size=size, start=1)

    def remove_replica(index, revision):
        for name in (f"{revision}-{index}", f"{revision}-{index}-w"):
            key = f"{tenant.namespace}/{name}"
            tenant.kube.delete(kinds.STATEFUL_SET, key, propagationPolicy="Background")

    tenant.install(lws.LEADER_WORKER_SET)
    tenant.create(lws.LEADER_WORKER_SET, leader_worker_set("s", 2, 2))
    for index in range(2):
        make_replica(index, "old", 2)
    wait_for_value(tenant.running, 4)

    tenant.patch(lws.LEADER_WORKER_SET, "s", {"spec": {"leaderWorkerTemplate": {"size": 3}}})
    remove_replica(1, "old")
    make_replica(1, "new", 3, with_workers=False)
    wait_for_value(tenant.minimums, [2, 3])
    wait_until(lambda: '2 of task "worker"' in tenant.explain("lws/s").stdout)
    assert tenant.running() == 2
    make_workers(1, "new", 3)
    wait_for_value(tenant.running, 5)

    tenant.patch(lws.LEADER_WORKER_SET, "s", {"spec": {"replicas": 1}})
    remove_replica(1, "new")
    wait_for_value(tenant.minimums, [2])


@pytest.mark.extended
def test_a_suspended_jobset_gives_up_its_group_though_a_finished_pod_stays(tenant):
    tenant.install(jobset.JOB_SET)
    workers = replicated("workers", size=2, after={"first": "Complete"})
    body = job_set("s", replicated("first", run_time="1s"), workers)
    owner = tenant.create(jobset.JOB_SET, body)
    tenant.make_jobs(owner, "first")
    wait_until(lambda: tenant.pods()[0]["status"]["phase"] == "Succeeded")
    status = {"replicatedJobsStatus": [{"name": "first", "succeeded": 1}]}
    tenant.patch(jobset.JOB_SET, "s", {"status": status}, subresource="status")
    tenant.make_jobs(owner, "workers")
    wait_for_value(tenant.running, 2)
    for suspend, running, minimums in ((True, 0, []), (False, 2, [3])):
        tenant.patch(jobset.JOB_SET, "s", {"spec": {"suspend": suspend}})
        tenant.patch(kinds.BATCH_JOB, "s-workers-0", {"spec": {"suspend": suspend}})
        wait_for_value(tenant.running, running)
        wait_for_value(tenant.minimums, minimums)


@pytest.mark.extended
def test_coscheduled_pods_wait_for_the_api_the_group_and_each_other(tenant):
    def add_pod(name):
        tenant.create(kinds.POD, objects.pod(name, cpu=1, labels={keys.COSCHEDULING_GROUP: "g"}))

    def status():
        found = tenant.kube.get(coscheduling.POD_GROUP, f"{tenant.namespace}/g")["status"]
        return found["phase"], found["running"], found["succeeded"]

    add_pod("a")
    wait_until(lambda: "does not serve that API" in tenant.said())
    tenant.install(coscheduling.POD_GROUP)
    wait_until(lambda: '"g" (scheduling.x-k8s.io) does not exist; create it' in tenant.said())
    snapshot = tenant.kube.run(read_snapshot(tenant.kube.client, [keys.SCHEDULER_NAME]))
    answer = explain(snapshot, kinds.POD, f"{tenant.namespace}/a", time.time())
    assert "does not exist; create it" in answer.reason
    assert not answer.suggestions

    tenant.create(coscheduling.POD_GROUP, coscheduled_group("g", 2))
    wait_until(lambda: "WaitingForMembers" in tenant.said())
    wait_for_value(status, ("Pending", 0, 0))
    add_pod("b")
    wait_for_value(status, ("Running", 2, 0))
    snapshot = tenant.kube.run(read_snapshot(tenant.kube.client, [keys.SCHEDULER_NAME]))
    jobs = simulate(*manifests_of(snapshot, now=time.time()))["jobs"]
    assert jobs[tenant.groups()[0]["metadata"]["name"]]["state"] == "Completed"
    for name in "ab":
        end_pod(tenant.kube, f"{tenant.namespace}/{name}")
    wait_for_value(status, ("Finished", 0, 2))


@pytest.mark.extended
def test_a_leader_goes_first_and_its_queue_is_checked_like_any_other(tenant):
    tenant.install(lws.LEADER_WORKER_SET)
    with Queues(tenant.kube, prefix=f"{tenant.namespace}-") as queues:
        queues.add("theirs")
        theirs = f"{tenant.namespace}-theirs"
        closed = {"metadata": {"annotations": {keys.ALLOWED_NAMESPACES: "others"}}}
        tenant.kube.patch(kinds.QUEUE, theirs, closed)
        marks = {keys.QUEUE_NAME: theirs}
        body = leader_worker_set("s", 1, 3, policy="LeaderReady", annotations=marks)
        tenant.create(lws.LEADER_WORKER_SET, body)
        labels = {lws.NAME: "s", lws.GROUP_INDEX: "0", lws.REVISION: "r1"}
        tenant.make_stateful_set("s", 1, labels | {lws.WORKER_INDEX: "0"}, size=3)
        wait_until(lambda: "not allowed" in str(tenant.kube.list(kinds.EVENT, tenant.namespace)))
        assert not tenant.groups()

        opened = {"metadata": {"annotations": {keys.QUEUE_NAME: None}}}
        tenant.patch(lws.LEADER_WORKER_SET, "s", opened)
        wait_for_value(tenant.running, 1)
        wait_for_value(tenant.minimums, [3])
        tenant.make_stateful_set("s-0", 2, labels | {lws.WORKER_INDEX: "1"}, size=3, start=1)
        wait_for_value(tenant.running, 3)
        assert tenant.minimums() == [3]


@pytest.mark.extended
def test_a_queues_priority_classes_hold_for_a_coscheduled_gang(tenant):
    tenant.install(coscheduling.POD_GROUP)
    queue, urgent = f"{tenant.namespace}-own", "system-cluster-critical"
    with Queues(tenant.kube, prefix=f"{tenant.namespace}-") as queues:
        queues.add("own")
        marks = {keys.QUEUE_NAME: queue}
        tenant.create(coscheduling.POD_GROUP, coscheduled_group("g", 1, annotations=marks))
        labels = {keys.COSCHEDULING_GROUP: "g"}
        tenant.create(kinds.POD, objects.pod("a", cpu=1, labels=labels, priorityClassName=urgent))
        refusal = f'PriorityClass "{urgent}" is not allowed'
        events = partial(tenant.kube.list, kinds.EVENT, tenant.namespace)
        wait_until(lambda: any(refusal in each["message"] for each in events()))
        assert not (tenant.groups() or tenant.running())


@pytest.mark.extended
def test_a_native_group_is_followed_from_one_version_to_the_next(control_plane, monkeypatch):
    """This API server drops `schedulingGroup`, so the controller's own pod informer adds it.

    It serves no CRD in a group of its own either, so the kinds are in another.
    """
    newest, _, oldest = versions = tuple(
        Kind(f"scheduling.example.com/{each.version}", each.name, each.plural)
        for each in native.POD_GROUPS
    )
    monkeypatch.setattr(native.NativePodGroup, "kinds", versions)
    kube = control_plane.kube
    tenant, key = Tenant(kube, "default"), "default/g"

    def decode_pod(raw):
        pod = msgspec.json.decode(raw, type=PodView)
        pod.spec.scheduling_group = SchedulingGroup("g")
        return pod

    async def run_controller():
        pods = Informer(kube.client, kinds.POD, decode_pod)
        groups = Informer(kube.client, kinds.POD_GROUP, PodGroup.model_validate_json)
        (empty := Store()).synced.set()
        stores = {each.name: empty for each in dataclasses.fields(Caches)}
        caches = Caches(**stores | {"pods": pods.store, "groups": groups.store})
        events = EventRecorder(kube.client, component="test")
        async with asyncio.TaskGroup() as tasks:
            controller = AdaptedGroupController(kube.client, caches, events, empty, tasks)
            for each in (pods, groups, controller):
                tasks.create_task(each.run())

    def conditions(kind):
        return [(c["type"], c["status"]) for c in kube.get(kind, key)["status"]["conditions"]]

    running = kube.begin(run_controller())
    try:
        tenant.create(kinds.POD, objects.pod("a"))
        for minimum, kind, condition in (
            (2, oldest, "PodGroupScheduled"),
            (3, newest, "PodGroupInitiallyScheduled"),
        ):
            tenant.install(kind)
            tenant.create(kind, native_group("g", minimum, kind=kind))
            wait_for_value(tenant.minimums, [minimum])
            name = tenant.groups()[0]["metadata"]["name"]
            status = {"conditions": [{"type": "Scheduled", "status": "True"}]}
            tenant.patch(kinds.POD_GROUP, name, {"status": status})
            wait_for_value(partial(conditions, kind), [(condition, "True")])
            assert tenant.pods()[0]["metadata"]["annotations"][keys.GROUP_NAME] == name
            tenant.uninstall()
    finally:
        running.cancel()
