"""How soon a standby leads, with the default terms of the election."""

import time
from dataclasses import dataclass

from maar.api import kinds
from maar.local.cluster import NAMESPACE, LocalCluster
from tests.soak.stage import ROLES, staged
from tests.support.waiting import wait_until


@dataclass(frozen=True)
class Failover:
    """In the place of a Race: the rivals are the aims."""

    title: str

    def run(self, tools, directory, *, only=None, runs=1):
        print(f"  {'':10}{'SIGTERM':>9}{'SIGKILL':>9}")
        with LocalCluster(directory, tools, nodes=4) as cluster, staged(cluster, terms=()) as stage:
            for role in ROLES * runs:
                cells = (f"{_takeover_seconds(stage, role, kill):7.2f} s" for kill in (False, True))
                print(f"  {role:10}{''.join(cells)}", flush=True)
        print("\n  The aims are 2 s after a clean stop, and 15 s after a kill.")


def race(scale):
    return Failover("from the signal, sent just after a renewal, until another holds the Lease")


def _takeover_seconds(stage, role, kill):
    def spec():
        return stage.kube.get(kinds.LEASE, f"{NAMESPACE}/maar-{role}")["spec"]

    stage.wait_for_standbys()
    leader, before = stage.wait_for_leader(role), spec()
    stage.wait_until(lambda: spec() != before)
    began = time.monotonic()
    # A pod's SIGTERM goes to the operator, which passes it on.
    leader.process(role).kill() if kill else leader.process("operator").terminate()
    wait_until(lambda: stage.holder(role) not in ("", None, before["holderIdentity"]))
    seconds = time.monotonic() - began
    if role == "operator" or not kill:
        leader.child.stop()
    return seconds
