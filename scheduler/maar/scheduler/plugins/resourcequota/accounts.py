"""What is used and what is promised of each ResourceQuota in a namespace."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from maar.api import kinds
from maar.api.kinds import Kind, Object
from maar.api.quantity import Amounts, add_to, amounts_of, raise_to
from maar.pods.quotas import covers, hard_limits
from maar.scheduler.cache.cache import Cache
from maar.scheduler.cache.cluster_state import Tracker
from maar.scheduler.cache.nodes import Node
from maar.scheduler.cache.pods import Pod
from maar.scheduler.plugins.resourcequota.needs import Charge


class Quotas(Tracker):
    """By namespace: the quotas that limit pods, and other schedulers' pods on nodes."""

    def __init__(self, cache: Cache) -> None:
        self.by_namespace: dict[str, dict[str, Object]] = {}
        self.foreign: dict[str, dict[str, Pod]] = {}

    def observe(self, kind: Kind, old: Object | None, new: Object | None) -> None:
        if kind is kinds.RESOURCE_QUOTA and (either := new or old):
            name, namespace = either["metadata"]["name"], either["metadata"]["namespace"]
            quotas = self.by_namespace.setdefault(namespace, {})
            quotas.pop(name, None)
            if new and hard_limits(new):
                quotas[name] = new
            if not quotas:
                del self.by_namespace[namespace]

    def track(self, pod: Pod, node: Node, sign: int) -> None:
        if pod.gang is None:
            namespace = pod.view.metadata.namespace
            pods = self.foreign.setdefault(namespace, {})
            if sign > 0:
                pods[pod.key] = pod
            else:
                del pods[pod.key]
                if not pods:
                    del self.foreign[namespace]


@dataclass(slots=True)
class Account:
    """One quota, for the length of one cycle. Its amounts have only the resources in `hard`."""

    name: str
    body: Object
    hard: Amounts
    used: Amounts = field(default_factory=dict)
    long_running: Amounts = field(default_factory=dict)
    """The part of `used` that nobody should wait for."""
    claimed: Amounts = field(default_factory=dict)
    """For the pods that admitted gangs have yet to get."""

    def share_of(self, charges: Iterable[Charge]) -> Amounts:
        total: Amounts = {}
        for sample, amounts in charges:
            if covers(self.body, sample):
                add_to(total, {name: n for name, n in amounts.items() if name in self.hard})
        return total

    def count(self, finite: Iterable[Charge], long_running: Iterable[Charge]) -> None:
        """The status and the pods come by separate watches, and either may be behind."""
        self.long_running, self.used = self.share_of(long_running), self.share_of(finite)
        add_to(self.used, self.long_running)
        raise_to(self.used, amounts_of(self.body.get("status", {}).get("used")))

    def free(self, resource: str) -> int:
        return self.hard[resource] - self.used.get(resource, 0)

    def holds(self, need: Amounts, *besides: Amounts) -> bool:
        return all(
            amount + sum(each.get(name, 0) for each in besides) <= self.hard[name]
            for name, amount in need.items()
        )
