"""The operator's lists, watches and tokens, also through a proxy."""

import pytest
import yaml

from maar.api import kinds
from maar.local.children import LOOPBACK
from maar.local.cluster import NAMESPACE, RELEASE
from tests.support import objects
from tests.support.forward_proxy import forward_proxy
from tests.support.proxy import FaultProxy
from tests.support.waiting import stays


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
