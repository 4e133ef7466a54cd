"""A local cluster with two operator replicas, each behind a proxy of its own."""

import sys
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass

import psutil

from maar.api import kinds
from maar.kube.errors import ApiError
from maar.local.children import LOOPBACK, Child, reserve_port
from maar.local.cluster import NAMESPACE, RELEASE
from maar.local.ownership import is_alive
from tests.support.proxy import FaultProxy
from tests.support.waiting import wait_until

ROLES = ("operator", "scheduler")
# A short Lease fits more takeovers into the time.
LEASE_SECONDS = 8
_TERMS = (
    f"--leader-elect-lease-duration={LEASE_SECONDS}s",
    f"--leader-elect-renew-deadline={LEASE_SECONDS - 1}s",
    "--leader-elect-retry-period=1s",
)


@dataclass
class Replica:
    child: Child
    proxy: FaultProxy
    healthz_port: int

    def process(self, role):
        """Its `operator` or its `scheduler`, or None while that is down."""
        with suppress(psutil.NoSuchProcess):
            if self.child.running:
                operator = psutil.Process(self.child.pid)
                found = [operator] if role == "operator" else operator.children()
                return next(filter(is_alive, found), None)
        return None


class Stage:
    def __init__(self, cluster, replicas):
        self.cluster, self.kube, self.replicas = cluster, cluster.kube, replicas
        self.referee = None
        """That of the run which is under way."""

    def leader(self, role):
        """The replica whose live `operator` or `scheduler` holds that Lease, or None."""
        with suppress(ApiError):
            holder = self.holder(role)
            for replica in self.replicas:
                if holder and (process := replica.process(role)) and _pid_in(holder) == process.pid:
                    return replica
        return None

    def holder(self, role):
        lease = self.kube.get(kinds.LEASE, f"{NAMESPACE}/maar-{role}")
        return lease and lease["spec"].get("holderIdentity")

    def wait_for_leader(self, role):
        return self.wait_until(lambda: self.leader(role))

    def wait_for_standbys(self):
        """Until each process has asked for its Lease, which it does once it could lead."""
        since = [(each.proxy, len(each.proxy.calls)) for each in self.replicas]

        def are_all_asking():
            asked = ({call.name for call in proxy.calls[start:]} for proxy, start in since)
            return all(names >= {f"maar-{role}" for role in ROLES} for names in asked)

        self.wait_until(are_all_asking)

    def wait_until(self, condition):
        __tracebackhide__ = True
        return wait_until(lambda: self.revive() or condition(), timeout=300)

    def repairing_for(self, duration):
        """How long a gang that cannot be completed keeps its places."""
        repair = [{"name": "allocate", "arguments": {"repair.timeout": duration}}]
        return self.configured(configurations=repair)

    @contextmanager
    def configured(self, **spec):
        self.kube.patch(kinds.SCHEDULER_CONFIG, "default", {"spec": spec})
        try:
            yield
        finally:
            self.kube.patch(kinds.SCHEDULER_CONFIG, "default", {"spec": dict.fromkeys(spec)})

    def revive(self):
        """As a kubelet would."""
        for child in (*(each.child for each in self.replicas), self.cluster.children["webhook"]):
            child.start()

    def crashes(self):
        """Losing the Lease is the one reason that a fault may give a process to exit."""
        children = (*(each.child for each in self.replicas), self.cluster.children["webhook"])
        return [str(each.log_path) for each in children if "Exiting after a fault" in each.log()]


def _pid_in(identity):
    return int(identity.split("_")[-2])


@contextmanager
def staged(cluster, *, program=("-m", "maar.cli"), terms=_TERMS):
    """Replaces the cluster's operator."""
    cluster.children["operator"].stop()
    with ExitStack() as stack:
        replicas = [_start_replica(cluster, name, program, terms, stack) for name in ("one", "two")]
        cluster.kube.patch(kinds.SCHEDULER_CONFIG, "default", {"spec": {"verbosity": 3}})
        stage = Stage(cluster, replicas)
        for role in ROLES:
            stage.wait_for_leader(role)
        yield stage


def _start_replica(cluster, name, program, terms, stack):
    account = cluster.as_service_account(NAMESPACE, f"{RELEASE}-operator")
    proxy = stack.enter_context(FaultProxy(cluster, account))
    port = reserve_port()
    command = [
        *(sys.executable, "-P", *program, "operator", f"--namespace={NAMESPACE}"),
        f"--kubeconfig={proxy.kubeconfig}",
        f"--healthz-address={LOOPBACK}:{port}",
        *terms,
    ]
    environment = {"DEBUG_SOCKET_DIR": f"{name}-socks"}
    child = cluster.children.start(name, command, directory=cluster.state, environment=environment)
    stack.callback(child.stop, grace_seconds=0)
    return Replica(child, proxy, port)
