"""The operator's own life: installing, leading, supervising and stopping.

It starts on a cluster that has nothing of Maar's but the chart's RBAC, and in some tests the CRDs.
"""

import signal
import sys
from contextlib import closing, suppress
from http.client import HTTPConnection

import psutil
import pytest
import yaml

from maar.api import kinds
from maar.api.crds import REVISION, REVISION_ANNOTATION, definitions
from maar.local.children import LOOPBACK, Children, reserve_port
from maar.local.cluster import CHART, NAMESPACE, RELEASE
from maar.local.controlplane import ControlPlane
from maar.local.ownership import is_alive
from tests.soak.faults import frozen
from tests.support import objects, volcano, workflows
from tests.support.actions import backdate_crds
from tests.support.crd_files import volcano_crds, volcano_workflow_crds
from tests.support.forward_proxy import forward_proxy
from tests.support.proxy import FaultProxy
from tests.support.waiting import await_crds, stays, wait_until

LEASE = f"{NAMESPACE}/maar-operator"
LEADING = "Started the controllers"
# For tests that ask nothing of the scheduler, whose start costs more than the operator's own.
# It also lists one object a page, and retries sooner.
ALONE = """
from maar.cli.main import app
from maar.kube import informer
from maar.operator import definitions, supervisor, watching
real = supervisor.Supervisor
supervisor.Supervisor = lambda _: real(["sh", "-c", "while printf . >&0; do sleep 0.1; done"])
watching._PAGE_SIZE, watching._RETRY_SECONDS = 1, 0.1
informer._ABSENT_KIND_SECONDS = 0.5
definitions._QUIET_BACKOFF_SECONDS, definitions._LONGEST_BACKOFF_SECONDS = 0, 0.1
app()
"""


class Operators:
    def __init__(self, plane):
        self.plane, self.kube = plane, plane.kube
        self.children = Children(plane.directory, temporary=plane.state)
        self._kubeconfig = plane.service_account_kubeconfig(NAMESPACE, f"{RELEASE}-operator")

    def start(self, name, *flags, kubeconfig=None, scheduler=True):
        program = ("-m", "maar.cli") if scheduler else ("-c", ALONE)
        command = [sys.executable, "-P", *program, "operator", f"--namespace={NAMESPACE}"]
        command += [f"--kubeconfig={kubeconfig or self._kubeconfig}", *flags]
        environment = {"DEBUG_SOCKET_DIR": name}
        return self.children.start(
            name, command, environment=environment, directory=self.plane.directory
        )

    def start_webhook(self, name, port):
        account = self.plane.service_account_kubeconfig(NAMESPACE, f"{RELEASE}-webhook")
        command = [sys.executable, "-P", "-m", "maar.cli", "webhook", f"--namespace={NAMESPACE}"]
        command += [f"--name={RELEASE}-webhook", f"--host={LOOPBACK}", f"--port={port}"]
        command += [f"--bind-address={LOOPBACK}", f"--kubeconfig={account}"]
        return self.children.start(name, command, directory=self.plane.directory)

    def logs(self):
        return "\n".join(
            f"--- {name}\n{child.log()[-3000:]}" for name, child in self.children.items()
        )

    def wait_until(self, condition):
        __tracebackhide__ = True
        return wait_until(condition, describe=self.logs)

    def backdate_crds(self, count=None):
        """Once so many exist, or else all of Maar's."""
        self.wait_until(lambda: len(self.kube.list(kinds.CRD)) >= (count or len(definitions())))
        await_crds(self.kube)
        backdate_crds(self.kube)

    def add_crd(self, definition, operator):
        """Backdated before the operator can see it."""
        with frozen(psutil.Process(operator.pid)):
            self.kube.create(kinds.CRD, definition)
            self.backdate_crds(1)

    def leader(self):
        def only_leader():
            found = [each for each in self.children.values() if each.running and _leads(each)]
            assert len(found) == 1
            return found[0]

        return self.wait_until(only_leader)

    def opens_a_queue(self, name):
        self.kube.create(kinds.QUEUE, objects.queue(name))
        return self.wait_until(lambda: self.state_of(name) == "Open")

    def state_of(self, queue):
        return (self.kube.get(kinds.QUEUE, queue) or {}).get("status", {}).get("state")


def _leads(operator):
    return LEADING in operator.log()


def scheduler_of(operator):
    return next(filter(is_alive, psutil.Process(operator.pid).children()), None)


@pytest.fixture(scope="module")
def plane(tools, tmp_path_factory):
    with ControlPlane(tmp_path_factory.mktemp("empty"), tools, crds=False) as plane:
        plane.kube.create(kinds.NAMESPACE, {"metadata": {"name": NAMESPACE}})
        chart = plane.kube.helm("template", RELEASE, CHART, f"--namespace={NAMESPACE}")
        rights = [
            body
            for body in filter(None, yaml.safe_load_all(chart))
            if body["kind"] == "ServiceAccount" or body["apiVersion"].startswith("rbac.")
        ]
        plane.kube.kubectl("create", "-f", "-", stdin=yaml.safe_dump_all(rights))
        yield plane


@pytest.fixture
def operators(plane):
    """Each test starts without CRDs or Leases."""
    operators = Operators(plane)
    yield operators
    operators.children.stop()
    for child in operators.children.values():
        child.log_path.unlink()
    for lease in plane.kube.list(kinds.LEASE, NAMESPACE):
        plane.kube.delete(kinds.LEASE, kinds.key_of(lease))
    for definition in plane.kube.list(kinds.CRD):
        plane.kube.delete(kinds.CRD, kinds.key_of(definition))
    wait_until(lambda: not plane.kube.list(kinds.CRD))


@pytest.fixture
def crds(operators):
    operators.kube.create_all(kinds.CRD, definitions())
    operators.backdate_crds()


@pytest.fixture
def hooks(plane):
    """The chart's webhook configurations. Gives the port that they call."""
    port = reserve_port()
    text = plane.kube.helm(
        *("template", RELEASE, CHART, f"--namespace={NAMESPACE}"),
        f"--set=webhook.url=https://{LOOPBACK}:{port}",
        "--show-only=templates/webhook-configurations.yaml",
    )
    plane.kube.kubectl("create", "-f", "-", stdin=text)
    yield port
    plane.kube.kubectl("delete", "-f", "-", stdin=text)


def test_two_replicas_share_an_empty_cluster_and_one_takes_over_from_the_other(operators):
    kube = operators.kube
    replicas = [operators.start(name) for name in ("one", "two")]
    schedulers = {each.name: wait_until(lambda each=each: scheduler_of(each)) for each in replicas}
    operators.backdate_crds()
    leader = operators.leader()
    operators.wait_until(lambda: {*map(operators.state_of, ("root", "default"))} == {"Open"})
    operators.wait_until(lambda: kube.get(kinds.SCHEDULER_CONFIG, "default"))
    installed = {kinds.key_of(each) for each in kube.list(kinds.CRD)}
    assert installed == {kinds.key_of(each) for each in definitions()}
    operators.wait_until(lambda: all("Configured the policy" in each.log() for each in replicas))
    assert all(each.running for each in replicas), operators.logs()
    assert all(map(is_alive, schedulers.values())), operators.logs()

    kube.patch(kinds.QUEUE, "default", {"spec": {"weight": 7}})
    kube.patch(kinds.SCHEDULER_CONFIG, "default", {"spec": {"verbosity": 3}})
    holder = kube.get(kinds.LEASE, LEASE)["spec"]["holderIdentity"]
    psutil.Process(leader.pid).terminate()
    operators.wait_until(lambda: not leader.running)
    assert kube.get(kinds.LEASE, LEASE)["spec"].get("holderIdentity") != holder
    assert not is_alive(schedulers[leader.name])
    assert "Traceback" not in leader.log()

    assert operators.leader() is not leader
    assert operators.opens_a_queue("after-the-handover")
    assert kube.get(kinds.QUEUE, "default")["spec"]["weight"] == 7
    assert kube.get(kinds.SCHEDULER_CONFIG, "default")["spec"]["verbosity"] == 3

    kube.delete(kinds.QUEUE, "default")
    kube.delete(kinds.SCHEDULER_CONFIG, "default")
    operators.wait_until(lambda: operators.state_of("default") == "Open")
    operators.wait_until(lambda: kube.get(kinds.SCHEDULER_CONFIG, "default"))


def test_the_scheduler_is_restarted_when_it_dies_and_dies_with_the_operator(operators):
    operator = operators.start("only")
    first = wait_until(lambda: scheduler_of(operator))
    first.send_signal(signal.SIGKILL)
    second = operators.wait_until(lambda: (now := scheduler_of(operator)) != first and now)
    assert "The scheduler exited" in operator.log()

    operator.kill()
    operators.wait_until(lambda: not is_alive(second))


def test_a_leader_outlasts_the_loss_of_a_crd_but_not_of_its_lease(operators, crds):
    operator = operators.start("only", "--leader-elect-retry-period=200ms", scheduler=False)
    operators.leader()
    definition = next(each for each in definitions() if each["spec"]["names"]["kind"] == "Queue")
    operators.kube.delete(kinds.CRD, kinds.key_of(definition))
    operators.wait_until(lambda: "Waiting for CRDs" in operator.log())
    operators.add_crd(definition, operator)
    operators.wait_until(lambda: operators.state_of("default") == "Open")

    scheduler = wait_until(lambda: scheduler_of(operator))
    operators.kube.patch(kinds.LEASE, LEASE, {"spec": {"holderIdentity": "another"}})
    operators.wait_until(lambda: not operator.running)
    assert "lost the Lease" in operator.log()
    assert not is_alive(scheduler)
    assert operators.kube.get(kinds.LEASE, LEASE)["spec"]["holderIdentity"] == "another"


NOVEL = {"novel": "kept"}


def install_newer_crds(kube):
    """Each object of their schemas has one more field."""

    def widen(schema):
        for part in schema.values() if isinstance(schema, dict) else ():
            widen(part)
        if isinstance(schema, dict) and "properties" in schema:
            schema["properties"]["novel"] = {"type": "string"}

    for definition in definitions():
        definition["metadata"]["annotations"][REVISION_ANNOTATION] = str(REVISION + 1)
        widen(definition["spec"]["versions"][0]["schema"])
        kube.apply(kinds.CRD, definition)
    await_crds(kube)
    backdate_crds(kube)


def test_after_a_rollback_it_keeps_the_newer_crds_and_their_fields(operators):
    kube = operators.kube
    install_newer_crds(kube)

    def store(kind, body, **status):
        body = kube.create(kind, body | {"spec": body["spec"] | NOVEL})
        part = "" if kind is kinds.POD_GROUP else "status"
        kube.replace(kind, body | {"status": status | NOVEL}, subresource=part)

    def written(kind, key, field):
        operators.wait_until(lambda: field in kube.get(kind, key)["status"])
        body = kube.get(kind, key)
        assert body["spec"]["novel"] == body["status"]["novel"] == "kept"
        return body["status"]

    good = {"generation": 1, "spec": NOVEL, "deleted": {}} | NOVEL
    config = {"metadata": {"name": "default"}, "spec": {}}
    store(kinds.SCHEDULER_CONFIG, config, lastGood=good)
    store(kinds.QUEUE, objects.queue("newer"))
    group = {"metadata": {"name": "g", "namespace": "default"}, "spec": {"minMember": 1}}
    store(kinds.POD_GROUP, group, conditions=[{"type": "Novel", "status": "True"} | NOVEL])
    store(kinds.JOB, objects.job("j", "default"), state=NOVEL)
    operator = operators.start("older")

    written(kinds.QUEUE, "newer", "state")
    assert written(kinds.JOB, "default/j", "conditions")["state"]["novel"] == "kept"
    assert written(kinds.POD_GROUP, "default/g", "phase")["conditions"][0]["novel"] == "kept"
    settings = written(kinds.SCHEDULER_CONFIG, "default", "effective")
    assert settings["lastGood"] == good
    assert "spec.novel: unknown key" in settings["conditions"][0]["message"]
    assert operator.log().count("Keeping a newer Maar's CRD") == len(definitions())
    assert {each["metadata"]["generation"] for each in kube.list(kinds.CRD)} == {1}


def test_it_waits_for_whole_lists_notices_missed_deletions_and_takes_a_new_token(operators, crds):
    kube = operators.kube

    def pending():
        return kube.get(kinds.QUEUE, "default")["status"]["pending"]

    kube.create_all(kinds.POD_GROUP, map(objects.pod_group, "abc"))
    with FaultProxy(operators.plane) as proxy:
        with proxy.passing_only(2, "list", "podgroups") as pages:
            operators.start("only", kubeconfig=proxy.kubeconfig, scheduler=False)
            operators.wait_until(lambda: pages.struck and kube.get(kinds.QUEUE, "default"))
            stays(lambda: operators.state_of("default") is None, seconds=0.5)
        operators.wait_until(lambda: operators.state_of("default") == "Open")
        assert pending() == 3

        # Kopf lists again.
        proxy.stall("watch", "podgroups")
        kube.delete(kinds.POD_GROUP, "default/a")
        proxy.expire("podgroups")
        proxy.cut("watch", "podgroups")
        operators.wait_until(lambda: pending() == 2 and proxy.is_open("watch", "podgroups"))

        # Kopf gives up, and is started again. Its new list is empty, and so calls no handler.
        proxy.stall("watch", "podgroups")
        for name in "bc":
            kube.delete(kinds.POD_GROUP, f"default/{name}")
        with proxy.answering(410, "watch", "podgroups", times=1):
            proxy.cut("watch", "podgroups")
            operators.wait_until(lambda: pending() == 0)

        proxy.rotate_token()
        proxy.cut("watch")
        assert operators.opens_a_queue("after-the-rotation")


@pytest.mark.parametrize("scheme", ["https", "socks5"])
@pytest.mark.extended
def test_every_connection_takes_the_proxy_and_impersonates(operators, crds, tmp_path, scheme):
    plane = operators.plane
    # This user may do nothing but impersonate, and only the proxy knows the server's name.
    operators.kube.kubectl("create", "clusterrole", scheme, "--verb=impersonate", "--resource=sa")
    operators.kube.kubectl(
        "create", "clusterrolebinding", scheme, f"--clusterrole={scheme}", "--user=ann"
    )
    config = yaml.safe_load(plane.as_user("ann").kubeconfig.read_text())
    config["users"][0]["user"]["as"] = f"system:serviceaccount:{NAMESPACE}:{RELEASE}-operator"
    with forward_proxy(plane, scheme) as proxy:
        config["clusters"][0]["cluster"] |= {
            "server": plane.server.replace(LOOPBACK, "api.maar.invalid"),
            "tls-server-name": LOOPBACK,
            "proxy-url": proxy.url(),
        }
        (tmp_path / "kubeconfig").write_text(yaml.safe_dump(config))
        operator = operators.start("only", "--v=5", kubeconfig=tmp_path / "kubeconfig")
        operators.leader()
        assert operators.opens_a_queue("seen-by-kopf")
        operators.kube.run(proxy.cut())
        assert operators.opens_a_queue("after-a-cut")
        operators.wait_until(lambda: operators.kube.get(kinds.LEASE, f"{NAMESPACE}/maar-scheduler"))
        operator.stop()
    assert "hush" not in operator.log()


def test_it_waits_for_volcanos_crds_and_leaves_them_alone_when_told_to(operators, upstream):
    kube, address = operators.kube, f"{LOOPBACK}:{reserve_port()}"
    operator = operators.start(
        "only", "--no-apply-crds", f"--healthz-address={address}", scheduler=False
    )
    kube.kubectl("create", *(f"--filename={each}" for each in volcano_crds(upstream)))
    operators.wait_until(lambda: 'missing=["schedulerconfigs.maar.dev"]' in operator.log())
    assert probe(address, "/healthz") == 200
    assert probe(address, "/readyz") == 503

    own = next(each for each in definitions() if each["spec"]["names"]["kind"] == "SchedulerConfig")
    operators.add_crd(own, operator)
    operators.wait_until(lambda: operators.state_of("default") == "Open")
    operators.wait_until(lambda: probe(address, "/readyz") == 200)
    assert {each["metadata"]["generation"] for each in kube.list(kinds.CRD)} == {1}


@pytest.mark.extended
def test_it_runs_without_namespace_queues_and_finds_their_crd_later(operators):
    kube = operators.kube
    (late,) = (each for each in definitions() if "namespacequeues" in kinds.key_of(each))
    kube.create_all(kinds.CRD, [each for each in definitions() if each != late])
    operators.backdate_crds(len(definitions()) - 1)
    operator = operators.start("only", "--no-apply-crds", scheduler=False)
    operators.wait_until(lambda: operators.state_of("default") == "Open")
    operators.add_crd(late, operator)
    kube.create(kinds.NAMESPACE_QUEUE, objects.namespace_queue("x"))
    status = operators.wait_until(lambda: kube.get(kinds.NAMESPACE_QUEUE, "default/x")["status"])
    assert [each["status"] for each in status["conditions"]] == ["True", "True"]


@pytest.mark.extended
def test_it_runs_without_the_crds_of_workflows_and_serves_them_when_they_come(operators, upstream):
    kube, optional = operators.kube, volcano_workflow_crds(upstream)
    names = set(map(kinds.key_of, optional))
    kube.create_all(kinds.CRD, (each for each in definitions() if kinds.key_of(each) not in names))
    operators.backdate_crds(len(definitions()) - len(optional))
    operator = operators.start("only", "--no-apply-crds", scheduler=False)
    operators.wait_until(lambda: operators.state_of("default") == "Open")
    assert "Running without CRDs" in operator.log()

    kube.create_all(kinds.CRD, optional)
    operators.backdate_crds()
    kube.create(kinds.JOB_TEMPLATE, workflows.template("a", maxRetry=7))
    patch = {"priorityClassName": "high"}
    kube.create(kinds.JOB_FLOW, workflows.flow("f", workflows.step("a", patch=patch)))
    operators.wait_until(lambda: kube.get(kinds.JOB, "default/f-a")["status"]["state"]["phase"])
    # Volcano's CRD has filled in the patch's maxRetry.
    assert kube.get(kinds.JOB, "default/f-a")["spec"].items() >= (patch | {"maxRetry": 7}).items()

    kube.delete(kinds.CRD, "jobflows.flow.volcano.sh")
    operators.wait_until(lambda: 'absent=["jobflows.flow.volcano.sh"]' in operator.log())
    kube.create(kinds.CRON_JOB, workflows.cron_job("c", "@yearly"))
    workflows.make_due(kube, "default/c")
    operators.wait_until(lambda: kube.get(kinds.CRON_JOB, "default/c")["status"]["active"])
    kube.delete(kinds.CRON_JOB, "default/c")


def test_it_upgrades_volcanos_crds_and_keeps_their_objects(operators, upstream):
    kube = operators.kube
    kube.kubectl("create", *(f"--filename={each}" for each in volcano_crds(upstream)))
    await_crds(kube)
    backdate_crds(kube)
    kube.create(kinds.QUEUE, objects.queue("old", weight=5))
    operators.start("only", scheduler=False)
    operators.wait_until(lambda: operators.state_of("old") == "Open")
    operators.wait_until(lambda: "WEIGHT" in kube.kubectl("get", "queue", "old"))
    assert kube.get(kinds.QUEUE, "old")["spec"]["weight"] == 5


@pytest.mark.extended
def test_it_is_ready_only_once_a_job_would_be_accepted_whoever_leads(operators, crds, hooks):
    kube, port = operators.kube, hooks
    stuck = {"holderIdentity": "a leader that does nothing", "leaseDurationSeconds": 3600}
    kube.create(
        kinds.LEASE, {"metadata": {"name": "maar-operator", "namespace": NAMESPACE}, "spec": stuck}
    )
    # The second round is a reinstall, which finds the queues there.
    for name in ("first", "again"):
        address = f"{LOOPBACK}:{reserve_port()}"
        operator = operators.start(name, f"--healthz-address={address}", "--v=5", scheduler=False)
        operators.wait_until(
            lambda operator=operator: operator.log().count('/queues" status=5') > 2
        )
        assert kube.get(kinds.SCHEDULER_CONFIG, "default")
        assert probe(address, "/readyz") == 503

        webhook = operators.start_webhook(f"{name}-webhook", port)
        operators.wait_until(lambda address=address: probe(address, "/readyz") == 200)
        assert kube.create(kinds.JOB, objects.job(name))
        assert kube.create(kinds.QUEUE, objects.queue(name))
        assert kube.patch(kinds.SCHEDULER_CONFIG, "default", {"spec": {"verbosity": 5}})
        assert not _leads(operator)
        operator.stop(grace_seconds=0)
        webhook.kill()


def test_beside_volcano_it_is_ready_with_only_its_own_crd_and_settings(operators):
    kube, address = operators.kube, f"{LOOPBACK}:{reserve_port()}"
    rival = kube.create(kinds.DEPLOYMENT, volcano.scheduler(namespace="kube-system"))
    try:
        operators.start("only", f"--healthz-address={address}", scheduler=False)
        operators.backdate_crds(1)
        operators.wait_until(lambda: listens(address) and probe(address, "/readyz") == 200)
        assert kube.patch(kinds.SCHEDULER_CONFIG, "default", {"spec": {"verbosity": 3}})
        assert [*map(kinds.key_of, kube.list(kinds.CRD))] == ["schedulerconfigs.maar.dev"]
    finally:
        kube.delete(kinds.DEPLOYMENT, kinds.key_of(rival))


def listens(address):
    with suppress(ConnectionError):
        return probe(address, "/healthz") == 200


def probe(address, path):
    with closing(HTTPConnection(address, timeout=30)) as connection:
        connection.request("GET", path)
        return connection.getresponse().status
