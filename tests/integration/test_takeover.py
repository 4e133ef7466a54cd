"""One cluster's move from Volcano, and back. The tests are its steps, in order."""

import json
import sys
from functools import partial

import pytest
import yaml
from typer.testing import CliRunner

from maar.api import keys, kinds
from maar.api.crds import RESOURCES, definitions
from maar.api.job import Job
from maar.cli.main import app
from maar.jobs.pods import PodBuilder
from maar.kube.client import JSON_PATCH, path_of
from maar.kube.errors import InvalidError
from maar.local.children import LOOPBACK, reserve_port
from maar.local.cluster import NAMESPACE, LocalCluster
from maar.webhooks.trust import CONFIGURATIONS
from tests.support import objects, volcano
from tests.support.crd_files import volcano_crds, volcano_workflow_crds
from tests.support.hwameistor_hook import HWAMEISTOR_HOOK
from tests.support.waiting import stays, wait_until

TEAM = "team"
STANDING_BY = "Standing by until Volcano"
PARTS = [volcano.scheduler(), volcano.controller()]
CHILDREN = (kinds.POD, kinds.SECRET, kinds.CONFIG_MAP, kinds.SERVICE, kinds.NETWORK_POLICY)
MUTATING, VALIDATING = CONFIGURATIONS
BINDING = kinds.Kind(
    "rbac.authorization.k8s.io/v1", "ClusterRoleBinding", "clusterrolebindings", False
)
HARD = {"networkTopology": {"mode": "hard"}}


class Moving(LocalCluster):
    """Volcano's CRDs, Deployments and work are there before Maar is installed."""

    def __init__(self, directory, tools, crds):
        super().__init__(directory, tools, nodes=2, values={"applyCrds": False})
        self.crds = [f"--filename={each}" for each in crds]

    def _install_crds(self):
        own = (each for each in definitions() if each["spec"]["group"] == "maar.dev")
        self.kube.create_all(kinds.CRD, own)
        self.kube.kubectl("create", *self.crds)
        for resource in (each for each in RESOURCES if each.KIND is not kinds.NAMESPACE_QUEUE):
            wait_until(partial(self._answers, path_of(resource.KIND)))

    def _install_chart(self):
        seed(self.kube)
        self.seeded = versions(self.kube, kinds.JOB, kinds.POD_GROUP, *CHILDREN)
        super()._install_chart()

    def wait_until_ready(self):
        """It cannot be, yet."""

    def start(self, name, *arguments):
        account = self.service_account_kubeconfig(NAMESPACE, "maar-operator")
        command = [sys.executable, "-P", "-m", "maar.cli", *arguments, f"--kubeconfig={account}"]
        environment = {"DEBUG_SOCKET_DIR": name}
        return self.children.start(name, command, environment=environment, directory=self.directory)


def seed(kube):
    for name in (volcano.NAMESPACE, TEAM):
        kube.create(kinds.NAMESPACE, {"metadata": {"name": name}})
    for name, rights in volcano.RIGHTS.items():
        volcano.create_account(kube, volcano.NAMESPACE, name, rights)
    kube.create_all(kinds.DEPLOYMENT, PARTS)
    wait_until(lambda: len(kube.list(kinds.POD, volcano.NAMESPACE)) == len(PARTS))
    settings = {"volcano-scheduler.conf": "actions: allocate\ntiers: [{plugins: [{name: rdma}]}]"}
    metadata = {"name": "volcano-scheduler-configmap", "namespace": volcano.NAMESPACE}
    kube.create(kinds.CONFIG_MAP, {"metadata": metadata, "data": settings})
    kube.create(kinds.NODE, objects.node("old", cpu=16, simulated=True))
    wait_until(lambda: kube.get(kinds.SERVICE_ACCOUNT, f"{TEAM}/default"))
    seeder = volcano.Seeder(kube, TEAM, "old")
    # Some releases write the cluster's size into the root queue.
    seeder.queue("root", reclaimable=False, deserved={"cpu": "1"})
    for name in ("default", "research"):
        seeder.queue(name, parent="root", reclaimable=True)
    restart = [{"events": ["PodFailed", "PodEvicted"], "action": "RestartJob"}]
    running = [("Running", 0)] * 2
    seeder.job("training", "Running", running, plugins=("svc", "ssh"), policies=restart)
    seeder.job("resumed", "Running", [("Succeeded", 0), ("Running", 3)], version=3)
    seeder.job("waiting", "Pending", [], replicas=2, queue="research")
    seeder.job("finished", "Completed", [("Succeeded", 0)], version=2)
    seeder.job("aborted", "Aborted", [("Succeeded", 0)], replicas=2, version=2)
    seeder.job("racked", "Running", running, **HARD)

    template = objects.template(
        cpu=1, labels={"app": "web"}, schedulerName="volcano", restartPolicy="Always"
    )
    spec = {"replicas": 2, "selector": {"matchLabels": {"app": "web"}}, "template": template}
    web = kube.create(
        kinds.REPLICA_SET, {"metadata": {"name": "web", "namespace": TEAM}, "spec": spec}
    )
    pods = wait_until(lambda: len(found := pods_of(kube, "web")) == 2 and found)
    seeder.automatic_group(web, pods, queue="research")
    bare = kube.create(kinds.POD, objects.pod("bare", TEAM, cpu=1))
    seeder.automatic_group(bare, [bare])
    by_hand = objects.pod_group("podgroup-by-hand", TEAM)
    kube.create(kinds.POD_GROUP, by_hand)


def versions(kube, *of_kinds):
    """Running pods are known by their UID alone: the simulated nodes write their status."""
    return {
        (kind.name, metadata["name"]): metadata["uid" if kind is kinds.POD else "resourceVersion"]
        for kind in of_kinds
        for metadata in (body["metadata"] for body in kube.list(kind, TEAM))
        if not metadata.get("deletionTimestamp")
    }


def pods_of(kube, prefix):
    return [pod for pod in kube.list(kinds.POD, TEAM) if pod["metadata"]["name"].startswith(prefix)]


def status_of(kube, job):
    return kube.get(kinds.JOB, f"{TEAM}/{job}").get("status", {})


def runs(kube, job, pods):
    status = status_of(kube, job)
    return status.get("state", {}).get("phase") == "Running" and status.get("running") == pods


def scale(kube, part, replicas):
    kube.patch(kinds.DEPLOYMENT, kinds.key_of(part), {"spec": {"replicas": replicas}})


def last_reasons(child):
    """By process, what each last said that it stands by for."""
    lines = (line for line in child.log().splitlines() if STANDING_BY in line)
    return list({line.split()[2]: line.partition("running=")[2] for line in lines}.values())


def admits_what_maar_lacks(kube):
    try:
        kube.create(kinds.JOB, objects.job("trial", TEAM, **HARD), dryRun="All")
    except InvalidError:
        return False
    return True


def doctor(kubeconfig):
    result = CliRunner().invoke(
        app, ["doctor", f"--kubeconfig={kubeconfig}"], catch_exceptions=False
    )
    lines = [" ".join(line.split()) for line in result.output.splitlines()]
    assert result.exit_code == any(line.startswith(("PROBLEM", "error: ")) for line in lines)
    return lines


def assert_finds(lines, *expected):
    """Each is a line's start, then texts within it."""
    for start, *parts in expected:
        found = (line.startswith(start) and all(map(line.__contains__, parts)) for line in lines)
        assert any(found), "\n".join([f"no {start} with {parts} in:", *lines])


@pytest.fixture(scope="module")
def moving(tools, tmp_path_factory, upstream):
    more = tmp_path_factory.mktemp("crds") / "workflows.json"
    more.write_text("\n".join(map(json.dumps, volcano_workflow_crds(upstream))))
    crds = [*volcano_crds(upstream), more]
    with Moving(tmp_path_factory.mktemp("moving"), tools, crds) as cluster:
        yield cluster


def test_beside_volcano_it_says_why_it_stands_by_and_touches_nothing(moving):
    kube, operator = moving.kube, moving.children["operator"]
    both = json.dumps(sorted(f"Deployment {kinds.key_of(part)}" for part in PARTS))
    wait_until(lambda: last_reasons(operator) == [both, both], timeout=180)
    wait_until(lambda: "Serving admission" in moving.children["webhook"].log())
    wait_until(lambda: admits_what_maar_lacks(kube))
    assert versions(kube, kinds.JOB, kinds.POD_GROUP, *CHILDREN) == moving.seeded
    assert not kube.list(kinds.LEASE, NAMESPACE)
    group = kube.create(kinds.POD_GROUP, objects.pod_group("automatic", TEAM), dryRun="All")
    assert keys.SUBMITTER not in group["metadata"].get("annotations", {})


def test_beside_volcano_its_settings_can_be_prepared(moving):
    wait_until(lambda: moving.kube.get(kinds.SCHEDULER_CONFIG, "default"))
    assert moving.kube.patch(kinds.SCHEDULER_CONFIG, "default", {"spec": {"verbosity": 2}})


def test_before_the_move_doctor_names_what_runs_and_what_maar_lacks(moving):
    assert_finds(
        doctor(moving.kubeconfig),
        ("PROBLEM components", "stands by", "volcano-system/volcano-controllers"),
        ("PROBLEM features", "Job team/racked", "networkTopology"),
        ("PROBLEM features", "volcano-scheduler-configmap", "rdma"),
        ("ok CRDs",),
    )


def test_a_lease_or_a_last_pod_is_reason_enough_to_stand_by(moving):
    kube, operator = moving.kube, moving.children["operator"]
    kube.create(kinds.LEASE, volcano.lease("vc-controller-manager", seconds=3600))
    kube.create(kinds.LEASE, volcano.lease("volcano", age=60))
    labels = {"app": "volcano-scheduler"}
    spec = {"nodeName": "old", "serviceAccountName": "volcano-scheduler"}
    kube.create(kinds.POD, objects.pod("last", volcano.NAMESPACE, labels=labels, **spec))
    for part in PARTS:
        scale(kube, part, 0)
    lease = "volcano-system/vc-controller-manager"
    wait_until(lambda: last_reasons(operator) == [f'["Lease {lease}"]'] * 2)

    # It runs out with no further write.
    kube.patch(kinds.LEASE, lease, {"spec": volcano.lease("", seconds=1)["spec"]})
    wait_until(lambda: last_reasons(operator) == ['["Pod volcano-system/last"]'] * 2)
    assert versions(kube, kinds.JOB, kinds.POD_GROUP, *CHILDREN) == moving.seeded


def test_it_takes_over_by_itself_and_restarts_no_pod(moving):
    kube = moving.kube
    mounted = kube.get(kinds.SECRET, f"{TEAM}/training-ssh")["data"]
    # A tenant's namesakes are no reason.
    kube.create(kinds.DEPLOYMENT, volcano.scheduler(namespace="default"))
    kube.create(
        kinds.LEASE,
        volcano.lease("", seconds=3600) | {"metadata": {"name": "volcano", "namespace": "default"}},
    )
    kube.delete(kinds.POD, "volcano-system/last", gracePeriodSeconds=0)

    wait_until(lambda: runs(kube, "waiting", 2))
    for job in ("training", "resumed", "racked"):
        wait_until(lambda j=job: "adopted-at-version" in status_of(kube, j)["controlledResources"])
    wait_until(lambda: status_of(kube, "aborted").get("succeeded") == 1)
    wait_until(lambda: not admits_what_maar_lacks(kube))
    assert runs(kube, "training", 2)
    assert runs(kube, "racked", 2)
    assert (runs(kube, "resumed", 1), status_of(kube, "resumed")["succeeded"]) == (True, 1)
    assert not any(job["status"].get("retryCount") for job in kube.list(kinds.JOB, TEAM))
    files = wait_until(
        lambda: (
            "ssh_config" in (data := kube.get(kinds.SECRET, f"{TEAM}/training-ssh")["data"])
            and data
        )
    )
    assert mounted.items() <= files.items()
    kept = {key for key in moving.seeded if key[0] not in ("Job", "PodGroup", "Secret")}
    kept.add(("Job", "finished"))
    now = versions(kube, kinds.JOB, *CHILDREN)
    assert {key: now.get(key) for key in kept} == {key: moving.seeded[key] for key in kept}
    assert {each["metadata"]["generation"] for each in kube.list(kinds.CRD)} == {1}


def test_adopted_jobs_go_on_under_their_policies(moving):
    kube = moving.kube
    succeeded = {"status": {"phase": "Succeeded"}}
    kube.patch(kinds.POD, f"{TEAM}/resumed-worker-1", succeeded, subresource="status")
    kube.delete(kinds.POD, f"{TEAM}/training-worker-0")
    wait_until(lambda: status_of(kube, "resumed")["state"]["phase"] == "Completed")
    wait_until(lambda: status_of(kube, "training").get("retryCount") and runs(kube, "training", 2))
    assert status_of(kube, "training")["retryCount"] == 1


def test_automatic_groups_are_adopted_in_the_queue_that_they_are_in(moving):
    kube, web = moving.kube, f"{TEAM}/web"
    key = f"{TEAM}/podgroup-{kube.get(kinds.REPLICA_SET, web)['metadata']['uid']}"
    automatic = "maar.dev/automatic=true"
    wait_until(lambda: len(kube.list(kinds.POD_GROUP, TEAM, labelSelector=automatic)) == 2)
    assert kube.get(kinds.POD_GROUP, key)["spec"]["queue"] == "research"

    kube.patch(kinds.REPLICA_SET, web, {"spec": {"replicas": 3}})
    wait_until(lambda: sum("nodeName" in pod["spec"] for pod in pods_of(kube, "web")) == 3)
    kube.patch(kinds.REPLICA_SET, web, {"spec": {"replicas": 0}})
    wait_until(lambda: not kube.get(kinds.POD_GROUP, key))
    assert kube.get(kinds.POD_GROUP, f"{TEAM}/podgroup-by-hand")


def test_it_gives_way_when_volcano_returns_in_any_namespace_and_then_resumes(moving):
    kube, operator = moving.kube, moving.children["operator"]
    name = "volcano-scheduler"
    volcano.create_account(kube, "default", name, volcano.RIGHTS[name])
    # The ReplicaSet, which lacked the account, may be backing off.
    kube.delete(kinds.DEPLOYMENT, f"default/{name}")
    kube.create(kinds.DEPLOYMENT, volcano.scheduler(namespace="default"))
    wait_until(lambda: operator.log().count("Volcano has started") == 2)
    wait_until(lambda: admits_what_maar_lacks(kube))
    kube.create(kinds.JOB, objects.job("later", TEAM))
    kube.create(kinds.POD, objects.pod("joiner", TEAM, group="podgroup-by-hand"))

    def is_bound():
        return "nodeName" in kube.get(kinds.POD, f"{TEAM}/joiner")["spec"]

    stays(lambda: not status_of(kube, "later") and not is_bound())
    kube.delete(kinds.DEPLOYMENT, "default/volcano-scheduler")
    wait_until(lambda: runs(kube, "later", 1) and is_bound())
    assert "The scheduler exited" not in operator.log()


def test_doctor_names_a_job_that_hwameistor_took_and_its_command_ends_that(moving):
    kube = moving.kube
    # The hook is never called. The Job waits for its claim, so its pod can be made here instead.
    hook = kube.get(VALIDATING, "maar-webhook")["webhooks"][0] | HWAMEISTOR_HOOK
    hook["matchConditions"] = [{"name": "never", "expression": "false"}]
    kube.create(MUTATING, {"metadata": {"name": "hwameistor"}, "webhooks": [hook]})
    volumes = [{"mountPath": "/data", "volumeClaimName": "absent"}]
    job = Job.model_validate(kube.create(kinds.JOB, objects.job("taken", TEAM, volumes=volumes)))
    pod = PodBuilder(job, group_name="taken").build(job.spec.tasks[0], 0)
    pod["spec"]["schedulerName"] = "hwameistor-scheduler"
    kube.create(kinds.POD, pod)
    fix = f"label --overwrite namespace {TEAM} hwameistor.io/webhook=ignore"
    taken = ("PROBLEM schedulers", "Job team/taken", "1 of its pods got hwameistor-scheduler")
    try:
        assert_finds(doctor(moving.kubeconfig), ("PROBLEM schedulers", f"`kubectl {fix}`"), taken)
        kube.kubectl(*fix.split())
        lines = doctor(moving.kubeconfig)
        assert_finds(lines, taken)
        assert fix not in "".join(lines)
    finally:
        kube.delete(MUTATING, "hwameistor")
        kube.delete(kinds.JOB, job.key)
        kube.delete(kinds.POD, kinds.key_of(pod))


def test_doctor_passes_a_sound_install_and_names_each_fault_of_a_broken_one(moving):
    kube = moving.kube
    kube.delete(kinds.JOB, f"{TEAM}/racked")
    checks = "components CRDs permissions certificates webhooks explainer schedulers features nodes"
    assert doctor(moving.kubeconfig) == [f"ok {name}" for name in checks.split()]

    # It calls Maar's own server, which it does not trust.
    hook = kube.get(VALIDATING, "maar-webhook")["webhooks"][1]
    hook = hook | {"name": "validatequeue.volcano.sh"}
    del hook["clientConfig"]["caBundle"]
    leftover = "volcano-admission-service-queues-validate"
    kube.create(VALIDATING, {"metadata": {"name": leftover}, "webhooks": [hook]})
    helm = {
        "annotations": {"meta.helm.sh/release-name": "volcano", "helm.sh/resource-policy": None}
    }
    kube.patch(kinds.CRD, "jobs.batch.volcano.sh", {"metadata": helm})
    kube.delete(kinds.CRD, "schedulerconfigs.maar.dev")
    host = "/spec/template/spec/containers/0/args/-"
    elsewhere = [{"op": "add", "path": host, "value": "--host=elsewhere"}]
    kube.patch(kinds.DEPLOYMENT, f"{NAMESPACE}/maar-webhook", elsewhere, type=JSON_PATCH)
    moving.children["operator"].stop()
    subjects = kube.get(BINDING, "maar-scheduler")["subjects"]
    kube.patch(BINDING, "maar-scheduler", {"subjects": []})
    findings = [
        ("PROBLEM components", "nobody holds the Lease maar-system/maar-scheduler"),
        ("PROBLEM CRDs", "schedulerconfigs.maar.dev is missing"),
        ("warning CRDs", "`helm uninstall` would delete it"),
        ("PROBLEM permissions", "maar-system/maar-operator may not create pods/binding"),
        ("PROBLEM certificates", "is not for elsewhere"),
        ("PROBLEM webhooks", f"kubectl delete validatingwebhookconfiguration {leftover}"),
        ("PROBLEM webhooks", "dry run", "validatequeue.volcano.sh"),
    ]
    try:
        # The API server takes up a binding or a webhook a little after storing it.
        wait_until(lambda: assert_finds(doctor(moving.kubeconfig), *findings) or True)
    finally:
        kube.patch(BINDING, "maar-scheduler", {"subjects": subjects})
        kube.delete(VALIDATING, leftover)


def test_doctor_says_in_one_line_that_it_cannot_look(moving, tmp_path):
    closed = f"https://{LOOPBACK}:{reserve_port()}"
    (tmp_path / "closed").write_text(moving.kubeconfig.read_text().replace(moving.server, closed))
    (tmp_path / "broken").write_text("{")
    for kubeconfig, cause in {
        tmp_path / "closed": f"cannot reach the cluster: GET {closed}",
        tmp_path / "broken": "not valid YAML",
        moving.as_user("nobody").kubeconfig: "forbidden",
    }.items():
        (line,) = doctor(kubeconfig)
        assert_finds([line], ("error: ", cause))


def test_maars_crds_replace_volcanos_only_once_it_has_stopped_and_can_be_put_back(moving):
    kube = moving.kube

    def generations():
        volcanos = (each for each in kube.list(kinds.CRD) if "volcano" in each["spec"]["group"])
        old = (each for each in volcanos if each["spec"]["names"]["kind"] != "NamespaceQueue")
        return {each["metadata"]["generation"] for each in old}

    def specs():
        found = (each for kind in (kinds.JOB, kinds.QUEUE) for each in kube.list(kind))
        return {each["metadata"]["uid"]: each["spec"] for each in found}

    moving.children["operator"].stop()
    before = specs(), versions(kube, kinds.POD)
    scale(kube, PARTS[1], 1)
    operator = moving.start("applying", "operator", f"--namespace={NAMESPACE}")
    wait_until(lambda: len(last_reasons(operator)) == 2, timeout=180)
    assert generations() == {1}

    scale(kube, PARTS[1], 0)
    wait_until(lambda: "Started the controllers" in operator.log())
    assert generations() == {2}
    assert (specs(), versions(kube, kinds.POD)) == before

    operator.stop()
    kube.kubectl("apply", "--server-side", "--force-conflicts", *moving.crds)
    assert generations() == {3}
    assert (specs(), versions(kube, kinds.POD)) == before


def test_maars_crds_keep_every_field_of_volcanos(upstream):
    def lost(theirs, ours, path):
        if ours.get("x-kubernetes-preserve-unknown-fields"):
            return
        for name, field in theirs.get("properties", {}).items():
            if name in ours.get("properties", {}):
                yield from lost(field, ours["properties"][name], f"{path}.{name}")
            else:
                yield f"{path}.{name}"
        for part in theirs.keys() & {"items", "additionalProperties"}:
            yield from lost(theirs[part], ours[part], path)

    def schema(crd):
        return crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]

    ours = {kinds.key_of(each): schema(each) for each in definitions()}
    files = volcano_crds(upstream)
    theirs = [yaml.load(file.read_text(), yaml.CSafeLoader) for file in files]
    assert len(theirs) == 6
    for crd in theirs + volcano_workflow_crds(upstream):
        assert list(lost(schema(crd), ours[kinds.key_of(crd)], kinds.key_of(crd))) == []
