"""Work that one version of Maar starts, and another must carry on. It is for four default nodes."""

from maar.api import keys, kinds
from maar.kube.errors import ApiError
from tests.support import objects, workflows
from tests.support.actions import create_namespace, end_pod
from tests.support.jobs import SubmittedJob
from tests.support.networks import hard, hypernode
from tests.support.waiting import once_accepted, wait_for_value, wait_until

QUEUE = "research"
QUEUE_SPEC = {"capability": {"cpu": "8"}}
RESTART = [{"events": ["PodEvicted", "PodFailed", "Unknown"], "action": "RestartJob"}]
"""Any disturbance then shows, as a retry."""


def workers(count, **template):
    return objects.task("worker", count, objects.template(**template))


def bound_pods(kube, namespace):
    return {
        pod["metadata"]["name"]: (pod["metadata"]["uid"], pod["spec"]["nodeName"])
        for pod in kube.list(kinds.POD, namespace)
        if pod["spec"].get("nodeName")
    }


def finish(job, *, retries=0):
    for pod in job.pods():
        job.end(pod)
    job.wait_for("Completed", succeeded=len(job.pods()), retryCount=retries)


class Work:
    """Jobs in each state, a Deployment, and a PodGroup that lacks a member."""

    def __init__(self, kube):
        self._kube, self._namespace = kube, create_namespace(kube)
        # A node has 4 GPUs, so this leaves one node free. It leaves the queue 2 of its 8 CPUs.
        plugins = {"ssh": [], "svc": []}
        self.running = self._job("running", workers(3, cpu=2, gpu=3), queue=QUEUE, plugins=plugins)
        self.running.wait_for("Running", running=3)
        self.lacks_nodes = self._job("lacks-nodes", workers(2, gpu=3))
        self.lacks_quota = self._job("lacks-quota", workers(2, cpu=2), queue=QUEUE)
        self.completed = self._job("completed", workers(2, run_time="0s"))
        self.pinned = self._job("pinned", workers(2, nodeName="node-1"))
        master = objects.task("master")
        self.pytorch = self._job("pytorch", master, workers(1), plugins={"pytorch": []})
        pulling = workers(1, memory="1Gi", annotations={keys.SIMULATED_PULL_TIME: "1h"})
        later = objects.task("later", 1, objects.template(cpu=1), dependsOn={"name": ["worker"]})
        self.staged = self._job("staged", pulling, later)
        self.half_done, self.retried, self.suspended = (
            self._job(name, workers(2)) for name in ("half-done", "retried", "suspended")
        )
        self._create_deployment()
        kube.create(kinds.POD_GROUP, objects.pod_group("pair", self._namespace, min_member=2))
        kube.create(kinds.POD, objects.pod("pair-0", self._namespace, group="pair"))
        for job in (self.half_done, self.retried, self.suspended):
            job.wait_for("Running", running=2)
        self.half_done.end("worker-0")
        self.retried.end("worker-0", exit_code=1)
        self.suspended.command("AbortJob")
        self._wait_until_steady()
        self._before = self._what_must_stay()

    def check_undisturbed(self):
        self._wait_until_steady()
        assert self._what_must_stay() == self._before

    def finish(self):
        finish(self.running)
        for job in (self.lacks_nodes, self.lacks_quota):
            job.wait_for("Running", running=2)
        self._wait_for_queue(cpu="4", running=1, waiting=0)

        self._kube.create(kinds.POD, objects.pod("pair-1", self._namespace, group="pair"))
        wait_until(lambda: {"pair-0", "pair-1"} <= self._pods().keys())
        self._kube.patch(kinds.DEPLOYMENT, self._key("server"), {"spec": {"replicas": 3}})
        self._wait_for_servers(3)
        self.staged.end("worker-0")
        self.staged.wait_for("Running", running=1, succeeded=1)
        self.suspended.command("ResumeJob")
        self.suspended.wait_for("Running", running=2)

        finish(self.retried, retries=1)
        for job in (self.lacks_nodes, self.lacks_quota, self.pinned, self.pytorch, self.staged):
            finish(job)
        finish(self.half_done)
        finish(self.suspended)
        self._wait_for_queue(cpu="0", running=0, waiting=0)
        assert self._pods().items() >= self._before["pods"].items()

    def _wait_until_steady(self):
        self.running.wait_for("Running", running=3, retryCount=0)
        self.lacks_nodes.wait_for("Pending", pending=2, retryCount=0)
        self.lacks_quota.wait_for("Pending", running=0, retryCount=0)
        self.completed.wait_for("Completed", succeeded=2, retryCount=0)
        self.pinned.wait_for("Running", running=2, retryCount=0)
        self.pytorch.wait_for("Running", running=2, retryCount=0)
        self.staged.wait_for("Pending", pending=1, retryCount=0)
        self.half_done.wait_for("Running", running=1, succeeded=1, retryCount=0)
        self.retried.wait_for("Running", running=2, retryCount=1)
        self.suspended.wait_for("Aborted", running=0, terminating=0)
        self._wait_for_servers(2)
        self._wait_for_queue(cpu="6", running=1, waiting=1)
        # A gang that is taken for broken is released only minutes later.
        started = (self.running, self.pinned, self.staged, self.half_done, self.retried)
        wait_for_value(lambda: {job.group()["status"]["phase"] for job in started}, {"Running"})
        assert not [name for name in self._pods() if name.startswith(("lacks-", "pair-"))]

    def _what_must_stay(self):
        groups = self._kube.list(kinds.POD_GROUP, self._namespace)
        return {
            "pods": self._pods(),
            "groups": {each["metadata"]["name"]: each["metadata"]["uid"] for each in groups},
            "ssh files": self._ssh_files(),
        }

    def _ssh_files(self):
        """When an entry that is mounted changes, the kubelet empties the folder."""
        volumes = self.running.pods()["worker-0"]["spec"]["volumes"]
        [mounted] = (each["secret"] for each in volumes if "secret" in each)
        data = self._kube.get(kinds.SECRET, self._key(mounted["secretName"]))["data"]
        return {item["path"]: data[item["key"]] for item in mounted["items"]}

    def _wait_for_queue(self, *, cpu, running, waiting):
        def read():
            status = self._kube.get(kinds.QUEUE, QUEUE)["status"]
            unstarted = status.get("pending", 0) + status.get("inqueue", 0)
            return status["allocated"].get("cpu", "0"), status.get("running", 0), unstarted

        wait_for_value(read, (cpu, running, waiting))

    def _wait_for_servers(self, count):
        def read():
            return self._kube.get(kinds.DEPLOYMENT, self._key("server"))["status"]["readyReplicas"]

        wait_for_value(read, count)

    def _create_deployment(self):
        labels = {"app": "server"}
        pod = objects.template(labels=labels, schedulerName="volcano", restartPolicy="Always")
        spec = {"replicas": 2, "selector": {"matchLabels": labels}, "template": pod}
        metadata = {"name": "server", "namespace": self._namespace}
        self._kube.create(kinds.DEPLOYMENT, {"metadata": metadata, "spec": spec})

    def _job(self, name, *tasks, **spec):
        spec |= {"name": name, "policies": RESTART}
        return SubmittedJob(self._kube, self._namespace, *tasks, **spec)

    def _pods(self):
        return bound_pods(self._kube, self._namespace)

    def _key(self, name):
        return f"{self._namespace}/{name}"


class WorkWithNewFeatures:
    """Running Jobs, and the objects that they need, of which 0.1.0 knows nothing."""

    _SPECS = (
        ("tenant", {"queue": "namespace/team"}),
        ("racked", {"networkTopology": hard(1)}),
        ("ranked", {"plugins": {"hcclrank": []}}),
        ("flagged", {"plugins": {"svc": ["--from-a-later-volcano"]}}),
        ("unknown", {"fromALaterVolcano": True}),
    )
    JOBS = len(_SPECS) + 2
    """With the CronJob's, and the first of the JobFlow's two."""

    def __init__(self, kube):
        self._kube = kube
        namespace = self.namespace = create_namespace(kube)
        kube.patch(kinds.QUEUE, "default", {"spec": {"allowedNamespaces": [namespace]}})
        kube.create(kinds.NAMESPACE_QUEUE, objects.namespace_queue("team", namespace))
        kube.create(kinds.HYPER_NODE, hypernode("rack", 1, nodes=["node-0", "node-1"]))
        for name, spec in self._SPECS:
            body = objects.job(name, namespace, tasks=[workers(2)], policies=RESTART, **spec)
            body["metadata"]["annotations"] = {keys.TIME_LIMIT: "1h"}
            once_accepted(lambda body=body: kube.create(kinds.JOB, body), ApiError)
        kube.create(kinds.JOB_TEMPLATE, workflows.template("a", namespace, run_time=None))
        kube.create(kinds.JOB_TEMPLATE, workflows.template("b", namespace))
        steps = workflows.step("a"), workflows.step("b", "a")
        kube.create(kinds.JOB_FLOW, workflows.flow("flow", *steps, namespace=namespace))
        job = workflows.job_spec(run_time=None)
        kube.create(kinds.CRON_JOB, workflows.cron_job("cron", "0 0 1 1 *", namespace, job=job))
        workflows.make_due(kube, f"{namespace}/cron")
        self.wait_for("Running", jobs=self.JOBS)
        self._pods = bound_pods(kube, namespace)

    def check_undisturbed(self):
        self.wait_for("Running", jobs=self.JOBS)
        assert bound_pods(self._kube, self.namespace) == self._pods

    def finish(self):
        for name in self._pods:
            end_pod(self._kube, f"{self.namespace}/{name}")
        self.wait_for("Completed", jobs=self.JOBS)

    def wait_for(self, phase, *, jobs):
        def read():
            statuses = (job["status"] for job in self._kube.list(kinds.JOB, self.namespace))
            return [(each["state"]["phase"], each.get("retryCount", 0)) for each in statuses]

        wait_for_value(read, [(phase, 0)] * jobs)
