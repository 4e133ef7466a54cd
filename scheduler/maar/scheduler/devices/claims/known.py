"""The claims and templates that exist, and the pods that use each claim."""

from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache, partial

from maar.api.kinds import Object, object_key
from maar.api.views import PodView
from maar.scheduler.cache.cache import Cache
from maar.scheduler.cache.pods import Pod
from maar.scheduler.devices.claims.allocation import ClaimAllocation, allocation_of
from maar.scheduler.devices.claims.catalog import Catalog
from maar.scheduler.devices.claims.demand import Demand
from maar.scheduler.devices.claims.extended import ExtendedRequest
from maar.scheduler.devices.claims.objects import Claim, ClaimSpec

_CACHED_DEMANDS = 128


class KnownClaims:
    def __init__(self, cache: Cache) -> None:
        self.cache = cache
        self.catalog = Catalog(cache)
        self.claims: dict[str, Claim] = {}
        self.templates: dict[str, ClaimSpec] = {}
        self.users: dict[str, dict[Pod, None]] = {}
        """By claim, the pods that name it, and that wait or are on a node."""
        self.demand: Callable[[tuple[ClaimSpec, ...], tuple[ExtendedRequest, ...]], Demand]
        self.forget_demands()

    def forget_demands(self) -> None:
        self.demand = lru_cache(_CACHED_DEMANDS)(partial(Demand, self.catalog))

    def allocation(self, key: str, *, is_extended: bool = False) -> ClaimAllocation | None:
        """As the API server has it."""
        if (claim := self.claims.get(key)) is None or claim.results is None:
            return None
        found = allocation_of(self.catalog, key, claim.spec, claim.results, is_extended=is_extended)
        return replace(found, node_selector=claim.node_selector, claim_uid=claim.uid)

    def shared_allocation(self, key: str) -> ClaimAllocation | None:
        """Or else as it is planned for the pods that were placed so far."""
        planned = next(iter(self.cache.shared.users.get(key, {}).values()), None)
        return self.allocation(key) or (planned if isinstance(planned, ClaimAllocation) else None)


def references(view: PodView) -> list[tuple[str, Object]]:
    """Each claim's key with its entry in the pod's spec. Empty until a template's claim is made."""
    namespace, found = view.metadata.namespace, list[tuple[str, Object]]()
    made = {each.name: each.resource_claim_name for each in view.status.resource_claim_statuses}
    for entry in view.spec.resource_claims:
        name = entry.get("resourceClaimName") or made.get(entry.get("name", ""))
        key = object_key(namespace, name) if name else ""
        # An entry that was given no name needs no claim.
        if name is None or (key and all(key != other for other, _ in found)):
            found.append((key, entry))
    return found
