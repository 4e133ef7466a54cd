"""Replays what other projects send to Volcano, and checks what each of them relies on.

None of these clients runs here. A ConfigMap stands in for the resource that owns a group.
"""

import pytest

from maar.api import keys, kinds
from maar.kube.errors import ConflictError
from tests.support import objects
from tests.support.actions import end_pod
from tests.support.queues import Queues
from tests.support.waiting import once_accepted, stays, wait_until

pytestmark = pytest.mark.extended

PENDING = {"phase": "Pending"}


class Replay:
    """A client's view of one namespace, with a queue of 8 CPUs and a priority class."""

    def __init__(self, kube, namespace, queue):
        self.kube, self.namespace, self.queue = kube, namespace, queue
        self.priority = namespace

    def get(self, kind, name):
        return self.kube.get(kind, f"{self.namespace}/{name}")

    def delete(self, kind, name, **options):
        self.kube.delete(kind, f"{self.namespace}/{name}", **options)

    def owner(self):
        body = {"metadata": {"name": "owner", "namespace": self.namespace}}
        return self.kube.apply(kinds.CONFIG_MAP, body)

    def group(self, name, spec, *, owner=None, **top_level):
        owner = owner or self.owner()
        reference = {key: owner[key] for key in ("apiVersion", "kind")}
        reference |= {key: owner["metadata"][key] for key in ("name", "uid")}
        reference |= {"controller": True, "blockOwnerDeletion": True}
        metadata = {"name": name, "namespace": self.namespace, "ownerReferences": [reference]}
        return {"metadata": metadata, "spec": spec, **top_level}

    def create_group(self, name, spec, **options):
        return self.kube.create(kinds.POD_GROUP, self.group(name, spec, **options))

    def update_group(self, name, **fields):
        """As a Go client does: read, change, and write the whole object back."""

        def attempt():
            return self.kube.replace(kinds.POD_GROUP, self.get(kinds.POD_GROUP, name) | fields)

        return once_accepted(attempt, ConflictError)

    def create_pod(self, name, group, *, cpu=1, **options):
        body = objects.pod(name, self.namespace, group=group, cpu=cpu, **options)
        return self.kube.create(kinds.POD, body)

    def spec(self, members, cpu, **more):
        resources = {"cpu": str(cpu)} | more.pop("resources", {})
        return {"minMember": members, "minResources": resources, "queue": self.queue, **more}

    def wait_until(self, condition):
        __tracebackhide__ = True

        def describe():
            return self.kube.kubectl("describe", "podgroups,vcjobs", "-n", self.namespace)

        return wait_until(condition, describe=describe)

    def wait_for_group(self, name, phase):
        __tracebackhide__ = True
        self.wait_until(
            lambda: self.get(kinds.POD_GROUP, name).get("status", {}).get("phase") == phase
        )

    def wait_for_refusal(self, name):
        """Until the scheduler has considered the group, and has said why it waits."""
        __tracebackhide__ = True

        def conditions():
            found = self.get(kinds.POD_GROUP, name).get("status", {}).get("conditions", ())
            return [(each["type"], each["status"]) for each in found]

        self.wait_until(lambda: ("Unschedulable", "True") in conditions())

    def pods(self):
        found = self.kube.list(kinds.POD, self.namespace)
        return {pod["metadata"]["name"]: pod for pod in found}

    def wait_for_running(self, *names):
        __tracebackhide__ = True

        def running():
            return {
                name for name, pod in self.pods().items() if pod["status"]["phase"] == "Running"
            }

        self.wait_until(lambda: running() >= set(names))

    def stay_unbound(self, *names):
        __tracebackhide__ = True
        stays(
            lambda: not any(self.pods()[name]["spec"].get("nodeName") for name in names),
            seconds=0.3,
        )

    def succeed(self, *names):
        for name in names:
            end_pod(self.kube, f"{self.namespace}/{name}")

    def group_names(self):
        return [
            each["metadata"]["name"] for each in self.kube.list(kinds.POD_GROUP, self.namespace)
        ]

    def job_phase(self, name):
        return self.get(kinds.JOB, name).get("status", {}).get("state", {}).get("phase")


@pytest.fixture
def client(cluster, namespace):
    kube = cluster.kube
    kube.create(kinds.PRIORITY_CLASS, {"metadata": {"name": namespace}, "value": 10})
    with Queues(kube) as queues:
        yield Replay(kube, namespace, queues.add(namespace, capability={"cpu": "8"}))
    kube.delete(kinds.PRIORITY_CLASS, namespace)


def test_kubeflow_training_operator_gets_inqueue_before_it_makes_any_pod(client):
    spec = client.spec(3, 6, priorityClassName=client.priority)
    client.create_group("first", spec)
    client.wait_for_group("first", "Inqueue")
    members = {"master-0": "master", "worker-0": "worker", "worker-1": "worker"}
    for name, replica_type in members.items():
        client.create_pod(name, "first", task=replica_type, cpu=2)
    client.wait_for_running(*members)

    client.create_group("second", spec)
    client.wait_for_refusal("second")
    client.wait_for_group("second", "Pending")
    client.succeed(*members)
    client.delete(kinds.POD_GROUP, "first")
    client.wait_for_group("second", "Inqueue")
    assert client.group_names() == ["second"]


def test_kubeflow_trainer_applies_a_group_that_outlives_its_pods(client):
    topology = {"mode": "soft", "highestTierAllowed": 1}
    spec = client.spec(2, 8, priorityClassName=client.priority, networkTopology=topology)
    client.kube.apply(kinds.POD_GROUP, client.group("train", spec))
    for name in ("node-0", "node-1"):
        client.create_pod(name, "train", cpu=4)
    client.wait_for_group("train", "Running")
    applied_again = client.kube.apply(kinds.POD_GROUP, client.group("train", spec))
    assert (applied_again["spec"], applied_again["status"]["phase"]) == (spec, "Running")

    client.succeed("node-0", "node-1")
    client.wait_for_group("train", "Completed")
    for name in ("node-0", "node-1"):
        client.delete(kinds.POD, name)
    client.wait_until(lambda: not client.pods())
    client.kube.apply(kinds.POD_GROUP, client.group("next", client.spec(1, 8)))
    client.create_pod("next-0", "next", cpu=8)
    client.wait_for_running("next-0")
    client.wait_for_group("next", "Running")
    assert client.get(kinds.POD_GROUP, "train")["status"]["phase"] == "Completed"


def test_older_kubeflow_trainer_pods_that_name_their_group_only_by_label_run_alone(client):
    client.kube.apply(kinds.POD_GROUP, client.group("train", client.spec(2, 2)))
    client.create_pod("node-0", None, labels={"scheduling.volcano.sh/group-name": "train"})
    client.wait_for_running("node-0")
    assert client.pods()["node-0"]["metadata"]["annotations"][keys.GROUP_NAME] != "train"


def test_mpi_operator_reads_back_exactly_the_spec_that_it_sent(client):
    spec = client.spec(3, 3, priorityClassName=client.priority)
    assert client.create_group("pi", spec, status={})["spec"] == spec
    for name in ("worker-0", "worker-1"):
        client.create_pod(name, "pi")
    client.wait_for_group("pi", "Inqueue")
    client.stay_unbound("worker-0", "worker-1")
    client.create_pod("launcher", "pi")
    client.wait_for_running("launcher", "worker-0", "worker-1")
    client.wait_for_group("pi", "Running")
    assert client.get(kinds.POD_GROUP, "pi")["spec"] == spec
    assert client.update_group("pi", spec=spec)["spec"] == spec


def test_kuberay_resizes_a_live_group_down_to_zero_and_back(client):
    name, labels = "ray-demo-pg", {keys.JOB_QUEUE: client.queue}

    def create_pods(*names):
        for each in names:
            client.create_pod(each, name, task=each.partition("-")[0], labels=labels)

    assert client.kube.get(kinds.CRD, "podgroups.scheduling.volcano.sh")
    # The submitter counts in the resources, but is no member.
    assert client.create_group(name, client.spec(2, 3), status=PENDING)["status"] == PENDING
    create_pods("headgroup-0", "small-0")
    client.wait_for_running("headgroup-0", "small-0")
    create_pods("submitter-0")
    client.wait_for_running("submitter-0")

    client.update_group(name, spec=client.spec(4, 5))
    create_pods("small-1", "small-2")
    client.wait_for_running("small-1", "small-2")

    client.update_group(name, spec={"minResources": {}, "queue": client.queue})
    for each in client.pods():
        client.delete(kinds.POD, each, gracePeriodSeconds=0)
    client.create_pod("other", None, cpu=8, annotations={keys.QUEUE_NAME: client.queue})
    client.wait_for_running("other")
    client.succeed("other")

    client.update_group(name, spec=client.spec(2, 2))
    create_pods("headgroup-1", "small-3")
    client.wait_for_running("headgroup-1", "small-3")


def test_kuberays_replica_of_two_hosts_starts_whole(client):
    policy = {"name": "small", "subGroupSize": 2, "matchLabelKeys": ["ray.io/replica-index"]}
    client.create_group("ray-demo-pg", client.spec(1, 1, subGroupPolicy=[policy]), status=PENDING)
    replica = {"ray.io/replica-index": "0"}
    client.create_pod("host-0", "ray-demo-pg", labels=replica)
    client.create_pod("head", "ray-demo-pg")
    client.wait_for_running("head")
    client.stay_unbound("host-0")
    client.create_pod("host-1", "ray-demo-pg", labels=replica)
    client.wait_for_running("head", "host-0", "host-1")


@pytest.mark.parametrize("has_template", [False, True], ids=["an empty spec", "a template"])
def test_spark_adds_executors_to_the_group_of_a_running_driver(client, has_template):
    spec = client.spec(1, 3, priorityClassName=client.priority) if has_template else {}
    metadata = {"name": "spark-1-podgroup", "namespace": client.namespace}
    client.kube.apply(kinds.POD_GROUP, {"metadata": metadata, "spec": spec})
    driver = client.create_pod("driver", "spark-1-podgroup")
    client.kube.apply(kinds.POD_GROUP, client.group("spark-1-podgroup", spec, owner=driver))
    client.wait_for_running("driver")
    for name in ("exec-1", "exec-2"):
        client.create_pod(name, "spark-1-podgroup")
    client.wait_for_running("exec-1", "exec-2")


def test_spark_operator_may_create_the_driver_of_a_pending_group_and_keeps_room_for_executors(
    client,
):
    def submit(app):
        client.create_group(f"spark-{app}-pg", client.spec(1, 6), status=PENDING)
        client.create_pod(f"{app}-driver", f"spark-{app}-pg", cpu=2)

    submit("a")
    client.wait_for_running("a-driver")
    submit("b")
    client.wait_for_refusal("spark-b-pg")
    client.stay_unbound("b-driver")
    client.create_pod("a-exec", "spark-a-pg", cpu=4)
    client.wait_for_running("a-exec")
    client.succeed("a-exec", "a-driver")
    client.wait_for_running("b-driver")


@pytest.mark.parametrize("leader_first", [False, True], ids=["LeaderCreated", "LeaderReady"])
def test_leader_worker_set_makes_the_leader_before_its_group(client, leader_first):
    leader = client.create_pod("serve-0", "serve-0-rev")
    # Once a later pod runs, the operator and the scheduler have both seen the leader.
    client.create_pod("later", None)
    client.wait_for_running("later")
    client.stay_unbound("serve-0")
    assert len(client.group_names()) == 1

    client.create_group("serve-0-rev", client.spec(1 if leader_first else 2, 2), owner=leader)
    if leader_first:
        client.wait_for_running("serve-0")
    else:
        client.wait_for_group("serve-0-rev", "Inqueue")
        client.stay_unbound("serve-0")
    client.create_pod("serve-0-1", "serve-0-rev")
    client.wait_for_running("serve-0", "serve-0-1")


def test_spotify_flink_operator_lists_quota_keys_that_no_node_has(client):
    quota_keys = {"requests.cpu": "3", "limits.cpu": "300", "limits.memory": "9Ti"}
    spec = client.spec(3, 3, resources=quota_keys, priorityClassName=client.priority)
    client.create_group("flink-words", spec)
    members = ("jobmanager", "taskmanager", "submitter")
    for name in members:
        client.create_pod(name, "flink-words", priorityClassName=client.priority)
    client.wait_for_running(*members)


def test_apache_flink_pods_of_two_shapes_run_with_only_a_queue_annotation(client):
    """Its task managers are bare pods that the job manager's Deployment owns, but does not run."""
    owner = client.group("unused", {})["metadata"]["ownerReferences"]
    for name, cpu in (("taskmanager-1", 1), ("taskmanager-2", 4)):
        pod = objects.pod(
            name, client.namespace, cpu=cpu, annotations={keys.QUEUE_NAME: client.queue}
        )
        pod["metadata"]["ownerReferences"] = owner
        client.kube.create(kinds.POD, pod)
    client.wait_for_running("taskmanager-1", "taskmanager-2")
    (name,) = client.group_names()
    assert client.get(kinds.POD_GROUP, name)["spec"]["queue"] == client.queue


def torchx_job(client, *, retries=0, elastic=False):
    def task(index):
        template = objects.template(
            cpu=1,
            labels={"torchx.pytorch.org/role-name": "train", "app.kubernetes.io/name": "train"},
            annotations={"sidecar.istio.io/inject": "false"},
        )
        fields = {"minAvailable": int(index == 0)} if elastic else {}
        if retries:
            restart = [
                {"event": event, "action": "RestartJob"} for event in ("PodEvicted", "PodFailed")
            ]
            fields |= {"maxRetry": retries, "policies": restart}
        return objects.task(f"train-{index}", 1, template, **fields)

    return objects.job(
        "app",
        client.namespace,
        tasks=[task(0), task(1)],
        schedulerName="volcano",
        queue=client.queue,
        maxRetry=retries,
        plugins={"svc": ["--publish-not-ready-addresses"], "env": []},
    )


def test_torchx_finds_its_pods_and_their_states_and_cancels_by_writing_status(client):
    client.kube.create(kinds.JOB, torchx_job(client), dryRun="All")
    assert client.get(kinds.JOB, "app") is None
    assert client.kube.create(kinds.JOB, torchx_job(client))["spec"]["minAvailable"] == 2
    client.wait_for_running("app-train-0-0", "app-train-1-0")
    variables = client.pods()["app-train-1-0"]["spec"]["containers"][0]["env"]
    assert "VC_TRAIN_0_HOSTS" in [each["name"] for each in variables]
    assert (
        client.get(kinds.CONFIG_MAP, "app-svc")["data"]["VC_TRAIN_0_HOSTS"] == "app-train-0-0.app"
    )
    running = {f"train-{index}": {"phase": {"Running": 1}} for index in (0, 1)}
    client.wait_until(
        lambda: client.get(kinds.JOB, "app")["status"].get("taskStatusCount") == running
    )
    assert client.job_phase("app") == "Running"

    def cancel():
        job = client.get(kinds.JOB, "app")
        job["status"]["state"]["phase"] = "Aborted"
        client.kube.replace(kinds.JOB, job, subresource="status")

    once_accepted(cancel, ConflictError)
    client.wait_until(lambda: not client.pods() and not client.group_names())
    client.wait_until(lambda: client.job_phase("app") == "Aborted")
    for counts in client.get(kinds.JOB, "app")["status"].get("taskStatusCount", {}).values():
        assert counts["phase"]
        assert all(counts["phase"].values())


def test_torchx_retries_an_elastic_job_whole(client):
    created = client.kube.create(kinds.JOB, torchx_job(client, retries=2, elastic=True))
    assert created["spec"]["minAvailable"] == 1
    names = ("app-train-0-0", "app-train-1-0")

    def uids():
        return {pod["metadata"]["uid"] for pod in client.pods().values()}

    client.wait_for_running(*names)
    first_attempt = uids()
    end_pod(client.kube, f"{client.namespace}/{names[1]}", exit_code=1)
    client.wait_until(lambda: not uids() & first_attempt)
    client.wait_for_running(*names)
    assert client.get(kinds.JOB, "app")["status"]["retryCount"] == 1


@pytest.mark.parametrize(("exit_code", "phase"), [(0, "Completed"), (1, "Failed")])
def test_argo_sees_a_job_with_a_generated_name_end(client, exit_code, phase):
    template = objects.template(run_time="10ms", exit_code=exit_code)
    job = objects.job("", client.namespace, tasks=[objects.task("step", 1, template)])
    job["metadata"] = client.group("", {})["metadata"] | {"generateName": "step-"}
    name = client.kube.create(kinds.JOB, job)["metadata"]["name"]
    client.wait_until(lambda: client.job_phase(name) == phase)
