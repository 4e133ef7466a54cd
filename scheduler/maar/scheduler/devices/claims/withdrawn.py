"""Devices that pods hold, and that their nodes no longer offer in the class that was asked for.

They are charged until they are freed. So they stay in the nodes' allocatable resources as long, or
each would keep another, free device from being used.
"""

from maar.api.quantity import Amounts, add_to
from maar.scheduler.cache.nodes import Node
from maar.scheduler.cache.pods import Pod
from maar.scheduler.devices.claims.charges import charge_for
from maar.scheduler.devices.claims.known import KnownClaims
from maar.scheduler.devices.claims.objects import Claim


class Withdrawn:
    def __init__(self, known: KnownClaims) -> None:
        self.by_claim: dict[str, tuple[int, Amounts]] = {}
        """The node's index, and what those devices are charged."""
        self._known = known

    def update(self, key: str, pods: list[Pod]) -> bool:
        """`pods` are the claim's. Returns whether anything has changed."""
        old, claim = self.by_claim.pop(key, None), self._known.claims.get(key)
        nodes = (pod.node for pod in pods if pod.node and pod.node.view)
        node = min(nodes, key=lambda each: each.name, default=None)
        if claim and claim.results and node and (amounts := self._charge(claim, node)):
            self.by_claim[key] = node.index, amounts
        return old != self.by_claim.get(key)

    def _charge(self, claim: Claim, node: Node) -> Amounts:
        catalog, charge = self._known.catalog, Amounts()
        classes = {each.name: each.criteria.class_name for each in claim.spec.subrequests}
        for request, id, is_admin, consumed in claim.results or ():
            name = classes.get(request, "")
            if is_admin or catalog.table.offers(id, name, node.index):
                continue
            whole = catalog.devices[id].size.whole if id in catalog.devices else ()
            resource = catalog.offer.resources.get(name, "")
            # What a device plugin offers is the kubelet's own limit.
            if resource and catalog.offer.native[resource][node.index]:
                resource = ""
            add_to(charge, charge_for(name, whole if consumed is None else consumed, resource))
        return charge
