"""Whole manifests, applied unchanged with kubectl."""

import pytest

from maar.api import keys, kinds
from tests.integration import test_network_topology
from tests.support.actions import end_pod
from tests.support.paths import ROOT
from tests.support.rendering import env_of
from tests.support.waiting import wait_until

EXAMPLES = ROOT / "examples"

VOLCANOS_JOBS = {
    # The pods that run, and the task whose success completes the Job.
    "job.yaml": (6, "default-nginx"),
    "job-plugin.yaml": (3, "default-nginx"),
    "task-start-dependency/job.yaml": (11, None),
    "task-start-dependency/mpi.yaml": (11, "mpimaster"),
    "integrations/mpi/mpi-example.yaml": (3, "mpimaster"),
    "integrations/ray/ray-example.yaml": (3, None),
    "integrations/tensorflow/dist-mnist/tf-dist-mnist-example.yaml": (3, "worker"),
}


class Manifests:
    def __init__(self, kube, namespace):
        self.kube, self.namespace = kube, namespace
        self.applied = set()

    def kubectl(self, *arguments):
        return self.kube.kubectl(*arguments, f"--namespace={self.namespace}")

    def apply(self, path):
        self.applied.add(path)
        self.kubectl("apply", f"--filename={path}")

    def only(self, kind):
        (body,) = self.kube.list(kind, self.namespace)
        return body

    def pods(self):
        return {pod["metadata"]["name"]: pod for pod in self.kube.list(kinds.POD, self.namespace)}

    def wait_for_job(self, phase, **counters):
        __tracebackhide__ = True

        def reached():
            status = self.only(kinds.JOB).get("status", {})
            assert status.get("state", {}).get("phase") == phase
            return counters.items() <= status.items()

        wait_until(reached, describe=lambda: self.only(kinds.JOB).get("status"))

    def wait_for_deployment(self, *, queue, cpu):
        __tracebackhide__ = True
        name = self.only(kinds.DEPLOYMENT)["metadata"]["name"]
        self.kubectl("rollout", "status", f"deployment/{name}", "--timeout=60s")

        def status():
            return self.kube.get(kinds.QUEUE, queue).get("status", {})

        wait_until(lambda: status().get("allocated", {}).get("cpu") == cpu, describe=status)


@pytest.fixture
def manifests(cluster, namespace):
    manifests = Manifests(cluster.kube, namespace)
    yield manifests
    for path in manifests.applied:
        manifests.kubectl("delete", f"--filename={path}", "--ignore-not-found", "--wait=false")


def test_every_example_has_a_test():
    tests = globals().keys() | vars(test_network_topology)
    assert {f"test_the_{path.stem}_example" for path in EXAMPLES.glob("*.yaml")} <= tests


def test_the_pytorch_example(manifests):
    manifests.apply(EXAMPLES / "pytorch.yaml")
    manifests.wait_for_job("Completed", succeeded=4)
    variables = [env_of(pod["spec"]["containers"][0]) for pod in manifests.pods().values()]
    assert [(each["RANK"], each["WORLD_SIZE"]) for each in variables] == [(i, "4") for i in "0123"]


def test_the_mpi_example(manifests):
    manifests.apply(EXAMPLES / "mpi.yaml")
    manifests.wait_for_job("Completed", succeeded=1)
    (launcher,) = manifests.pods().values()
    hosts = env_of(launcher["spec"]["containers"][0])["MPI_HOST"]
    assert hosts == "mpi-worker-0.mpi,mpi-worker-1.mpi"


def test_the_ray_example(manifests):
    manifests.apply(EXAMPLES / "ray.yaml")
    manifests.wait_for_job("Running", running=5, minAvailable=3)
    service = manifests.kube.get(kinds.SERVICE, f"{manifests.namespace}/ray-head-svc")
    selector = ",".join(map("=".join, service["spec"]["selector"].items()))
    served = manifests.kubectl("get", "pods", f"--selector={selector}", "--output=name")
    assert served.split() == ["pod/ray-head-0"]


def test_the_deployment_example(manifests):
    manifests.apply(EXAMPLES / "deployment.yaml")
    manifests.wait_for_deployment(queue="serving", cpu="2")
    assert manifests.only(kinds.POD_GROUP)["spec"]["minMember"] == 2
    manifests.kubectl("set", "image", "deployment/web", "web=nginx:1.28")
    manifests.wait_for_deployment(queue="serving", cpu="2")


@pytest.fixture
def volcanos(upstream):
    return upstream / "volcano" / "examples"


def test_every_valid_example_of_volcanos_has_a_test(volcanos):
    files = {str(path.relative_to(volcanos)) for path in volcanos.rglob("*.yaml")}
    valid = {name for name in files if not name.startswith("invalid_jobs/")}
    assert valid == {*VOLCANOS_JOBS, "deployment/deployment.yaml", "deployment/queue.yaml"}


@pytest.mark.parametrize("file", VOLCANOS_JOBS)
def test_volcanos_job_runs_to_completion(manifests, volcanos, file):
    pod_count, last_task = VOLCANOS_JOBS[file]
    manifests.apply(volcanos / file)
    manifests.wait_for_job("Running", running=pod_count)
    # As a tool that keeps a cluster equal to a repository does.
    manifests.apply(volcanos / file)
    for pod in manifests.pods().values():
        if last_task in (None, pod["metadata"]["labels"][keys.TASK_NAME]):
            end_pod(manifests.kube, kinds.key_of(pod))
    manifests.wait_for_job("Completed")
    assert "retryCount" not in manifests.only(kinds.JOB)["status"]


def test_volcanos_deployment_runs_in_its_queue(manifests, volcanos):
    # kubectl takes the Deployment before its Queue.
    manifests.apply(volcanos / "deployment")
    manifests.wait_for_deployment(queue="test", cpu="300m")
