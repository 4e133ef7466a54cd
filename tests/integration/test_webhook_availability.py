"""What keeps working while the webhook is down, upgraded or changing its certificate."""

import asyncio
import base64
import socket
import ssl
from contextlib import suppress

import pytest
from cryptography.hazmat.primitives.serialization import Encoding

from maar.api import kinds
from maar.kube.errors import UnavailableError
from maar.local.children import LOOPBACK, reserve_port
from maar.local.cluster import NAMESPACE
from maar.webhooks.trust import CONFIGURATIONS
from tests.support.admission import WEBHOOK, admits_jobs, install_chart, start_replica
from tests.support.issuers import issue, secret_data, tls_files
from tests.support.objects import job, pod, pod_group, queue
from tests.support.waiting import wait_until

KEY = f"{NAMESPACE}/{WEBHOOK}"
"""Of the Secret and of the Deployment."""
# The webhook, serving a new certificate once its CA has been published for 4 s.
HASTY = """
from maar.cli.main import app
from maar.webhooks import certificates
certificates.SETTLE_SECONDS = 4
app()
"""


class Service:
    """Stands in for the chart's Service: each connection goes to the next ready replica."""

    def __init__(self, plane):
        self.plane = plane
        self.port = reserve_port()
        self.ready = {}
        self._turn = 0
        self._writers = set()
        self.server = plane.kube.run(asyncio.start_server(self._forward, LOOPBACK, self.port))

    def add(self, *names, flags=()):
        ports = {name: reserve_port() for name in names}
        for name, port in ports.items():
            start_replica(self.plane, port, *flags, name=name, program=("-c", HASTY))
        return ports

    def wait_for(self, ports, *, meanwhile=lambda: True):
        def listens(port):
            with socket.socket() as probe:
                return probe.connect_ex((LOOPBACK, port)) == 0

        self.plane.children.wait_for(
            "the replicas", lambda: meanwhile() and all(map(listens, ports.values()))
        )
        self.ready |= ports

    def remove(self, name):
        del self.ready[name]
        self.hang_up()
        self.plane.children[name].stop()

    def hang_up(self):
        """The API server's next call needs a new handshake."""

        async def close():
            while self._writers:
                writer = self._writers.pop()
                writer.close()
                with suppress(OSError):
                    await writer.wait_closed()

        self.plane.kube.run(close())

    async def _forward(self, reader, writer):
        ports = list(self.ready.values())
        if not ports:
            writer.close()
            return
        self._turn += 1
        self._writers.add(writer)
        answers, replica = await asyncio.open_connection(LOOPBACK, ports[self._turn % len(ports)])
        await asyncio.gather(_copy(reader, replica), _copy(answers, writer))


async def _copy(reader, writer):
    with suppress(OSError):
        while (data := await reader.read(65536)) and not writer.is_closing():
            writer.write(data)
    writer.close()


@pytest.fixture(scope="module")
def service(control_plane):
    control_plane.kube.create_all(kinds.QUEUE, map(queue, ("root", "default")))
    service = Service(control_plane)
    install_chart(control_plane, service.port)
    yield service
    service.hang_up()


@pytest.fixture
def kube(control_plane, service):
    yield control_plane.kube
    for name in list(service.ready):
        service.remove(name)


def bundles(kube):
    hooks = (hook for kind in CONFIGURATIONS for hook in kube.get(kind, WEBHOOK)["webhooks"])
    return {hook["clientConfig"].get("caBundle") for hook in hooks}


def served(port, bundle):
    """The replica's certificate, once `bundle` has verified it."""
    tls = ssl.create_default_context(cadata=base64.b64decode(bundle).decode())
    with (
        socket.create_connection((LOOPBACK, port)) as plain,
        tls.wrap_socket(plain, server_hostname=LOOPBACK) as secured,
    ):
        return secured.getpeercert(binary_form=True)


@pytest.mark.extended
def test_five_replicas_change_certificate_with_no_failed_request(control_plane, service, kube):
    service.wait_for(service.add(*"abcde"))
    wait_until(lambda: admits_jobs(kube))
    [first_bundle] = bundles(kube)
    [first] = {served(port, first_bundle) for port in service.ready.values()}
    submitted = []

    def submit():
        service.hang_up()
        # Either configuration may be the first to change, and an API server may hold either.
        trusted = bundles(kube)
        seen = {served(port, bundle) for port in service.ready.values() for bundle in trusted}
        submitted.append(kube.create(kinds.JOB, job(f"job-{len(submitted)}")))
        return seen

    upgrade = (install_chart, control_plane, service.port, "--set=webhook.replicas=5")
    upgrading = kube.begin(asyncio.to_thread(*upgrade))
    control_plane.children.wait_for("the upgrade", lambda: submit() and upgrading.done())
    upgrading.result()
    assert bundles(kube) == {first_bundle}

    # A new host name starts the same change as old age does.
    service.remove("a")
    service.wait_for(service.add("f", flags=["--host=localhost"]), meanwhile=submit)
    control_plane.children.wait_for("a new certificate", lambda: first not in submit())
    [bundle] = bundles(kube)
    assert base64.b64decode(bundle).startswith(base64.b64decode(first_bundle))
    assert len(submit()) == 1
    assert len(kube.list(kinds.JOB)) == len(submitted)


def test_a_lost_bundle_and_a_lost_secret_are_put_back(service, kube):
    service.wait_for(service.add("only"))
    wait_until(lambda: admits_jobs(kube))
    data = kube.get(kinds.SECRET, KEY)["data"]
    kube.delete(kinds.SECRET, KEY)
    for kind in CONFIGURATIONS:
        configuration = kube.get(kind, WEBHOOK)
        for hook in configuration["webhooks"]:
            del hook["clientConfig"]["caBundle"]
        kube.replace(kind, configuration)
    wait_until(lambda: bundles(kube) == {data["ca.crt"]})
    assert kube.get(kinds.SECRET, KEY)["data"] == data
    service.hang_up()
    wait_until(lambda: admits_jobs(kube))


def test_an_outage_stops_only_new_work_of_maars_own_kinds(service, kube):
    service.wait_for(service.add("last"))
    wait_until(lambda: admits_jobs(kube))
    kube.create(kinds.JOB, job("running"))
    kube.create(kinds.POD_GROUP, pod_group("running"))
    service.remove("last")

    for kind, build in {kinds.JOB: job, kinds.POD_GROUP: pod_group, kinds.QUEUE: queue}.items():
        with pytest.raises(UnavailableError, match="failed calling webhook"):
            kube.create(kind, build("new"))

    assert kube.create(kinds.POD, pod("ordinary", schedulerName="default-scheduler"))
    assert kube.create(kinds.POD, pod("member", group="running"))
    replacement = kube.get(kinds.DEPLOYMENT, KEY)["spec"]["template"]
    replacement["metadata"] |= {"name": WEBHOOK, "namespace": NAMESPACE}
    assert kube.create(kinds.POD, replacement)

    assert kube.create(kinds.SCHEDULER_CONFIG, {"metadata": {"name": "default"}, "spec": {}})
    assert kube.patch(kinds.SCHEDULER_CONFIG, "default", {"spec": {"verbosity": 5}})
    assert kube.patch(kinds.POD_GROUP, "default/running", {"status": {"phase": "Running"}})
    assert kube.patch(
        kinds.JOB, "default/running", {"status": {"running": 1}}, subresource="status"
    )
    label = {"metadata": {"labels": {"a": "b"}}}
    assert kube.patch(kinds.JOB, "default/running", label)
    assert kube.patch(kinds.QUEUE, "default", label)
    kube.delete(kinds.JOB, "default/running")
    assert kube.get(kinds.JOB, "default/running") is None


def test_a_supplied_certificate_changes_ca_with_no_failed_request(control_plane, service, kube):
    """It is last, as it changes the release's values."""

    def supply(files):
        metadata = {"namespace": NAMESPACE, "name": "supplied"}
        stored = kube.apply(kinds.SECRET, {"metadata": metadata, "data": secret_data(files)})
        # Any change to a configuration brings the replicas' next check forward.
        kube.patch(CONFIGURATIONS[0], WEBHOOK, {"metadata": {"labels": {"at": version_of(stored)}}})
        return stored

    def version_of(body):
        return body["metadata"]["resourceVersion"]

    def wait_for_log(name, words):
        control_plane.children.wait_for(words, lambda: words in control_plane.children[name].log())

    def serves_only(leaf):
        service.hang_up()
        seen = {served(port, bundle) for port in service.ready.values() for bundle in bundles(kube)}
        kube.create(kinds.JOB, job("trial"), dryRun="All")
        return seen == {leaf.certificate.public_bytes(Encoding.DER)}

    kube.delete(kinds.SECRET, KEY)
    install_chart(control_plane, service.port, "--set=webhook.tls.existingSecret=supplied")
    early = service.add("early")
    wait_for_log("early", "the Secret does not exist")

    # As cert-manager's self-signed Issuer makes it.
    first = issue(LOOPBACK)
    supply(tls_files(first, ca=first))
    service.wait_for(early)
    wait_until(lambda: admits_jobs(kube))
    assert serves_only(first)

    supply(tls_files(issue("elsewhere")))
    wait_for_log("early", f"not valid for '{LOOPBACK}'")
    service.wait_for(service.add("late"))
    assert serves_only(first)

    root = issue()
    middle = issue(by=root)
    second = issue(LOOPBACK, by=middle)
    stored = supply(tls_files(second, middle, ca=root))
    control_plane.children.wait_for("the new certificate", lambda: serves_only(second))
    assert serves_only(second)
    assert kube.get(kinds.SECRET, f"{NAMESPACE}/supplied") == stored
    assert "PRIVATE" not in control_plane.children["early"].log()
