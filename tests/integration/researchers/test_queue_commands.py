"""`maar queue create`, `view` and `delete`."""

from maar.api import kinds
from tests.support.cli import maar, printed, refusal
from tests.support.objects import GPU
from tests.support.waiting import wait_until


def test_queues_are_created_viewed_and_deleted(cluster, namespace, me):
    admin, name = cluster.kubeconfig, f"{namespace}-q"
    flags = f"--weight 3 --capability {GPU}=8,cpu=64 --allowed-namespaces {namespace}"
    flags += f" --max-time-limit 8h --budget {GPU}=100"
    assert "forbidden" in refusal(me, f"queue create {name}")
    assert printed(admin, f"queue create {name} {flags}") == f'queue "{name}" created\n'
    try:
        printed(me, f"job run j --image a --gpus 2 -q {name}")

        def shows(*texts):
            words = " ".join(printed(admin, f"queue view {name}").split())
            return all(text in words for text in texts)

        wait_until(lambda: shows("Running: 1", f"{GPU} 2 <none> <none> 8"))
        assert shows("Weight: 3", "Maximum time limit: 8h", f"Budget hours: {GPU}=", "/100")
        wait_until(lambda: "Weight: 3" in " ".join(maar(me, f"queue view {name}").stdout.split()))
        assert "may use no queue" in refusal(me, "queue view absent")
        assert "has 1 running and 0 waiting" in refusal(admin, f"queue delete {name}")
        printed(me, "job delete j")
        wait_until(lambda: shows("Running: 0", "Waiting: 0"))
        assert printed(admin, f"queue delete {name}") == f'queue "{name}" deleted\n'
        assert "not found" in refusal(admin, f"queue view {name}")
        assert "built in" in refusal(admin, "queue delete default --force")
    finally:
        cluster.kube.delete(kinds.QUEUE, name)


def test_a_tenant_keeps_a_queue_of_its_own(namespace, me):
    assert printed(me, f"queue create namespace/own --capability {GPU}=1").endswith("created\n")
    try:
        assert f"{GPU} 0 <none> <none> 1" in " ".join(
            printed(me, "queue view namespace/own").split()
        )
        warning = maar(me, "job run j --image a --gpus 2 -q namespace/own").stderr
        assert f'queue "{namespace}/own" is capped at 1' in warning
    finally:
        assert printed(me, "queue delete namespace/own --force").endswith("deleted\n")
