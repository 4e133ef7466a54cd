"""Whole manifests, applied unchanged with kubectl."""

import json

import pytest

from maar.api import cards, keys, kinds
from maar.local.cluster import LocalCluster
from maar.local.hardware import GpuMode, Hardware
from tests.integration import test_network_topology
from tests.support.actions import end_pod
from tests.support.paths import ROOT
from tests.support.rendering import env_of
from tests.support.simulating import maar
from tests.support.versions import needs_claims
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


@pytest.mark.extended
class GpuExample:
    """Its Job runs on two nodes, and the commands show what it holds."""

    @pytest.fixture(scope="class")
    @classmethod
    def cluster(cls, tools, tmp_path_factory):
        directory, hardware = tmp_path_factory.mktemp("gpus"), Hardware(cls.MODE)
        with LocalCluster(directory, tools, nodes=2, hardware=hardware) as cluster:
            yield cluster

    @pytest.fixture
    def run(self, cluster):
        def run(*words, saying=""):
            def said():
                result = maar(*words, "--kubeconfig", cluster.kubeconfig)
                assert saying in result.stdout, result.output
                return result.stdout

            return wait_until(said)

        return run

    def simulated(self, run):
        result = maar("simulate", "-", "-o", "json", stdin=run("snapshot"))
        assert result.exit_code == 0, result.stderr
        return json.loads(result.stdout)["runs"][0]


@needs_claims
class TestClaims(GpuExample):
    MODE = GpuMode.DRA

    def test_the_claims_example(self, manifests, namespace, run):
        manifests.apply(EXAMPLES / "gpus" / "claims.yaml")
        manifests.wait_for_job("Running", running=4)
        view = run("job", "view", "train", "-n", namespace)
        assert (view.count("gpu-0, gpu-1"), view.count("gpu-2, gpu-3")) == (2, 2)
        run("queue", "list", saying="deviceclass/gpu.nvidia.com=8")
        run("top", saying="637.2Gi")

        again = manifests.only(kinds.JOB)
        metadata = {"namespace": namespace, "name": "next"}
        manifests.kube.create(kinds.JOB, {"metadata": metadata, "spec": again["spec"]})
        text = run("explain", "job/next", "-n", namespace, saying='add 2 nodes like "node-0"')
        assert f"{namespace}/train  8 deviceclass/gpu.nvidia.com" in text

        report = self.simulated(run)
        first, second = sorted(report["jobs"], key=lambda each: each["started"])
        assert (second["started"], second["state"]) == (first["ended"], "Completed")
        assert report["utilisation"]["deviceclass/gpu.nvidia.com"] == 1


class TestSharedCards(GpuExample):
    MODE = GpuMode.VGPU

    def test_the_vgpu_example(self, manifests, namespace, run):
        manifests.apply(EXAMPLES / "gpus" / "vgpu.yaml")
        manifests.wait_for_job("Running", running=6)
        told = {pod["metadata"]["annotations"][cards.IDS] for pod in manifests.pods().values()}
        assert len(told) < 6
        view = run("job", "view", "sweep", "-n", namespace)
        assert view.count("(20000 MiB, 25% of cores)") == 6
        run("queue", "list", saying=f"{cards.VGPU_MEMORY}=120000")
        run("top", saying="117.2Gi/(637.2Gi)")
        used = self.simulated(run)["utilisation"][cards.VGPU_NUMBER]
        assert used == pytest.approx(120000 / 8 / 81559, abs=0.01)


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
