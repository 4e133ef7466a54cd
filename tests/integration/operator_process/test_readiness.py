"""When the operator says that it is ready."""

from contextlib import suppress

import pytest

from maar.api import kinds
from maar.local.children import LOOPBACK, reserve_port
from maar.local.cluster import NAMESPACE
from tests.support import objects, volcano
from tests.support.operators import leads, probe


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
        assert not leads(operator)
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
