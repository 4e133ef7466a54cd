"""`maar explain` and the recorded reason, in a whole cluster."""

import json
import shlex

import pytest
import yaml
from typer.testing import CliRunner

from maar.api import keys, kinds
from maar.cli.main import app
from maar.snapshot.snapshot import KINDS
from tests.support import objects
from tests.support.jobs import SubmittedJob
from tests.support.lone_scheduler import Scene
from tests.support.objects import GPU
from tests.support.paths import ROOT
from tests.support.queues import Queues
from tests.support.versions import needs_claims
from tests.support.waiting import stays, wait_until


class User:
    def __init__(self, kube, namespace):
        self.kube, self.namespace = kube, namespace

    def maar(self, *words):
        arguments = [*words, f"--kubeconfig={self.kube.kubeconfig}"]
        return CliRunner().invoke(app, arguments, catch_exceptions=False)

    def explain(self, *words):
        result = self.maar("explain", *words, "-n", self.namespace)
        assert result.exit_code == 0, result.output
        return result.stdout

    def await_text(self, reference, *parts):
        def said():
            text = self.explain(reference)
            assert all(part in text for part in parts), text
            return text

        return wait_until(said)

    def follow(self, reference, kind):
        """Runs the commands of the suggestion of that kind."""

        def suggestion():
            answer = json.loads(self.explain(reference, "-o", "json"))
            alone = (each["changes"] for each in answer.get("suggestions", ()))
            return [changes[0] for changes in alone if [c["kind"] for c in changes] == [kind]]

        (change,) = wait_until(suggestion, describe=lambda: self.explain(reference))
        for program, *arguments in map(shlex.split, change.get("commands", ())):
            if program == "kubectl":
                self.kube.kubectl(*arguments)
            else:
                assert self.maar(*arguments).exit_code == 0
        return change["summary"]


@pytest.fixture
def queues(cluster):
    with Queues(cluster.kube, prefix="explained-") as queues:
        yield queues


@pytest.fixture
def admin(cluster, queues, namespace):
    return User(cluster.kube, namespace)


def submit(user, replicas=2, *, name="j", pod=None, **spec):
    task = objects.task("worker", replicas, pod or objects.template(gpu=1))
    return SubmittedJob(user.kube, user.namespace, task, name=name, **spec)


def test_the_documented_example_starts_with_a_smaller_minimum(admin):
    def apply(name):
        admin.kube.kubectl(
            "apply", "-n", admin.namespace, "-f", ROOT / f"examples/explain/{name}.yaml"
        )

    apply("pretrain")
    admin.await_text("job/pretrain", "pretrain is running.")
    apply("finetune")
    admin.await_text(
        "job/finetune",
        "Reason: 4/4 tasks in gang unschedulable: 2 of the 4 pods",
        'waiting in queue "default"',
        "by the running gangs' estimates",
        f"{admin.namespace}/pretrain  12 {GPU}",
        "add 1 node like",
    )
    admin.await_text("pod/finetune-worker-0", f"less than 2 {GPU} free", "lower minAvailable")
    assert admin.follow("job/finetune", "minimum") == "lower minAvailable from 4 to 2"
    admin.await_text("finetune", "has its minimum, with 2 more pods waiting")


def test_raising_the_caps_as_suggested_starts_a_job_that_has_no_pods_yet(admin, queues):
    parent = queues.add("org", capability={GPU: 1})
    queue = queues.add("team", parent=parent, capability={GPU: 1})
    job = submit(admin, queue=queue)
    job.wait_for("Pending", saying=f'queue "{queue}" is capped at 1 {GPU}; the gang needs 2 {GPU}')
    assert admin.follow("job/j", "cap").endswith(f'to 2 {GPU}, and of "{parent}" above it')
    job.wait_for("Running")


def test_opening_the_queue_as_suggested_starts_a_pod_group(admin, queues):
    queue = queues.add("shut")
    admin.kube.create(kinds.POD_GROUP, objects.pod_group("g", admin.namespace, queue=queue))
    queues.command(queue, "CloseQueue")
    queues.wait_for({queue: "Closing"})
    admin.kube.create(kinds.POD, objects.pod("p", admin.namespace, group="g"))
    admin.await_text("podgroup/g", f'Reason: 1/1 tasks in gang unschedulable: queue "{queue}" is')
    assert admin.follow("podgroup/g", "open") == f'open queue "{queue}"'
    admin.await_text("pod/p", "has its node")


def test_the_suggested_toleration_starts_the_job(admin):
    with Scene(admin.kube) as scene:
        taints = [{"key": "spot", "effect": "NoSchedule"}]
        scene.nodes("explained", labels={"pool": "spot"}, taints=taints)
        pod = objects.template(nodeSelector={"pool": "spot"})
        submit(admin, 1, pod=pod).wait_for("Pending", saying="1 node: untolerated taint spot")
        summary = admin.follow("job/j", "toleration")
        pod["spec"]["tolerations"] = [yaml.safe_load(summary.removeprefix("add the toleration "))]
        submit(admin, 1, name="again", pod=pod)
        admin.await_text("job/again", "has its nodes")


def test_a_tenant_gets_a_whole_answer_and_nothing_of_other_tenants(cluster, admin):
    tenant = User(cluster.as_user(admin.namespace), admin.namespace)
    binding = f"create rolebinding tenant -n {admin.namespace} --clusterrole edit"
    admin.kube.kubectl(*binding.split(), f"--user={admin.namespace}")
    own = f"create rolebinding jobs -n {admin.namespace} --clusterrole maar-edit"
    admin.kube.kubectl(*own.split(), f"--user={admin.namespace}")
    with Scene(admin.kube) as other:
        other.nodes("explained", labels={"pool": "shared"})
        pool = {"nodeSelector": {"pool": "shared"}}
        other.gang("secret-running", 3, **pool)
        other.wait_for({"secret-running": 3})
        other.add(kinds.PRIORITY_CLASS, {"metadata": {"name": "explained"}, "value": 10})
        other.gang("secret-waiting", 4, group={"priorityClassName": "explained"}, **pool)
        other.wait_for_reason("secret-waiting", "Room is reserved")
        job = submit(admin, 1, pod=objects.template(cpu=1, **pool))
        reason = job.wait_for("Pending", saying="held for another gang")["state"]["message"]
        admin.await_text("job/j", other.key("secret-running"), other.key("secret-waiting"))

        text = tenant.await_text("job/j", reason, "other tenants", "Place:")
        answer = yaml.safe_load(tenant.explain("job/j", "-o", "yaml"))
        assert answer["place"]["position"] == 2
        text += tenant.explain(f"podgroup/j-{job.uid}") + str(answer)
        assert "secret" not in text
        assert other.namespace not in text
        refused = tenant.maar("explain", "podgroup/secret-waiting", "-n", other.namespace)
        assert (refused.exit_code, refused.stdout) == (1, "")
        assert "forbidden" in refused.stderr


@needs_claims
def test_a_reader_needs_rights_to_devices_but_none_to_kinds_that_are_not_served(cluster, admin):
    reader, name = User(cluster.as_user(admin.namespace), admin.namespace), admin.namespace
    served = admin.kube.kubectl("api-resources", "--output=name").split()
    wanted = {k.group_resource for k in (*KINDS, kinds.CRD, kinds.SCHEDULER_CONFIG)}
    slices = "resourceslices.resource.k8s.io"
    assert wanted - set(served)

    def grant(role, resources):
        rules = "--verb=get,list", f"--resource={','.join(resources)}"
        admin.kube.kubectl("create", "clusterrole", role, *rules)
        admin.kube.kubectl(
            "create", "clusterrolebinding", role, "--clusterrole", role, "--user", name
        )

    try:
        grant(name, wanted.intersection(served) - {slices})
        submit(admin, 1, pod=objects.template(gpu=5))
        reader.await_text("job/j", "recorded reason only")
        grant(f"{name}-slices", [slices])
        reader.await_text("job/j", f"ask for at most 4 {GPU}")
    finally:
        roles = "clusterrole,clusterrolebinding", name, f"{name}-slices"
        admin.kube.kubectl("delete", *roles, "--ignore-not-found")


@pytest.mark.parametrize(
    ("reference", "error"),
    [
        ("job/none", 'job "none" not found in namespace'),
        ("pg/none", 'podgroup "none" not found in namespace'),
        ("job.batch/x", "write job/NAME, podgroup/NAME or pod/NAME"),
        ("pod/", "write job/NAME"),
    ],
)
def test_a_wrong_reference_is_one_line(cluster, reference, error):
    result = User(cluster.kube, "default").maar("explain", reference)
    (line,) = result.stderr.splitlines()
    assert (result.exit_code, result.stdout, error in line) == (1, "", True)


def test_a_tenants_text_cannot_steer_the_terminal(cluster):
    with Scene(cluster.kube) as scene:
        scene.gang("g", group={"annotations": {keys.REQUIRED_TOPOLOGY: "a\x1b]0;x\x07\nb[red]"}})
        text = User(cluster.kube, scene.namespace).await_text("pg/g", '"a ]0;x  b[red]"')
        assert text.replace("\n", "").isprintable()


def test_a_new_node_rewrites_no_reason_but_a_new_cause_does(cluster):
    pool, count = {"pool": "crowded"}, 45

    def waiting():
        pods = scene.kube.list(kinds.POD, scene.namespace)
        return [pod for pod in pods if not pod["spec"].get("nodeName")]

    def await_reasons(text):
        wait_until(lambda: all(text in str(pod["status"].get("conditions")) for pod in waiting()))

    def versions():
        bodies = [*waiting(), scene.kube.get(kinds.POD_GROUP, scene.key("astray"))]
        return {(each["metadata"]["name"], each["metadata"]["resourceVersion"]) for each in bodies}

    with Scene(cluster.kube) as scene:
        scene.nodes("crowded-0", "crowded-1", labels=pool)
        scene.gang("many", 2, minimum=1, cpu=3, nodeSelector=pool)
        scene.wait_for({"many": 2})
        scene.pods("many", count, first=2, cpu=3, nodeSelector=pool)
        scene.gang("astray", nodeSelector={"pool": "none"})
        scene.wait_for_reason("astray", "no label pool=none")
        await_reasons("no label pool=")
        before = versions()

        scene.nodes("crowded-2", labels=pool)
        scene.wait_for({"many": 3})
        stays(lambda: versions() <= before)

        scene.kube.patch(kinds.NODE, "crowded-2", {"spec": {"unschedulable": True}})
        await_reasons("1 node: cordoned")
