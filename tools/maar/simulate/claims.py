"""The ResourceClaims of a simulation: the claim controller's part, and the scheduler's writes."""

from collections import defaultdict
from collections.abc import Iterable, Set

from msgspec.structs import replace

from maar.api import kinds
from maar.api.kinds import Object, key_of
from maar.api.views import ClaimStatus, PodStatus, PodView
from maar.scheduler.cache.cache import Cache
from maar.scheduler.cache.counters import Allocation
from maar.scheduler.devices.claims import bodies
from maar.scheduler.devices.claims.allocation import ClaimAllocation
from maar.scheduler.devices.claims.manager import Claims
from maar.snapshot.claims import generated_claims


class SimulatedClaims:
    def __init__(self, cache: Cache) -> None:
        self._cache = cache
        self._manager = cache.tracker(Claims)
        self._claims = self._manager.known.claims
        self._by_pod: defaultdict[str, dict[str, None]] = defaultdict(dict)
        """By a pod's uid, the claims that it owns or that are reserved for it."""
        for key, claim in self._claims.items():
            for each in (claim.owner, *claim.consumers):
                if each and each.pod:
                    self._by_pod[each.uid][key] = None

    def generate(self, view: PodView) -> PodView:
        """Makes the claims of a pod's templates. Returns the pod with their names."""
        if not view.spec.resource_claims or view.finished:
            return view
        statuses = list(view.status.resource_claim_statuses)
        templates = self._cache.objects[kinds.RESOURCE_CLAIM_TEMPLATE]
        for entry, body in generated_claims(view, templates):
            self._put(body, view)
            statuses.append(ClaimStatus(entry, body["metadata"]["name"]))
        return replace(view, status=replace(view.status, resource_claim_statuses=tuple(statuses)))

    def reserve(self, view: PodView, devices: Iterable[Allocation]) -> PodStatus:
        """The writes before a bind. Returns the pod's status after them."""
        status = view.status
        for each in devices:
            if not isinstance(each, ClaimAllocation):
                continue
            if each.is_extended:
                body = self._extended_claim(view, each)
                made = ClaimStatus(resource_claim_name=body["metadata"]["name"])
                status = replace(status, extended_resource_claim_status=made)
            else:
                body = self._claims[each.holder].body
            old, mine = body.get("status") or {}, bodies.consumer_of(view)
            allocation = old.get("allocation") or bodies.allocation_body(
                self._manager.catalog, body, each, self._cache.now
            )
            others = [one for one in old.get("reservedFor", ()) if one["uid"] != mine["uid"]]
            new = {"allocation": allocation, "reservedFor": [*others, mine]}
            self._put(body | {"status": new}, view)
        return status

    def release(self, pod_uid: str) -> None:
        """The pod has ended, or is gone."""
        for key in self._by_pod.pop(pod_uid, ()):
            self._give_up(key, pod_uid, has_ended=True)

    def release_all_but(self, pod_uids: Set[str]) -> None:
        for uid in [each for each in self._by_pod if each not in pod_uids]:
            self.release(uid)

    def release_abandoned(self) -> bool:
        """Returns whether there were any. Only a snapshot that caught a bind half done has some."""
        abandoned = self._manager.unattached.abandoned()
        for key, pods in abandoned.items():
            for pod in pods:
                self._give_up(key, pod.view.metadata.uid, has_ended=False)
        return bool(abandoned)

    def _extended_claim(self, view: PodView, allocation: ClaimAllocation) -> Object:
        uid = view.metadata.uid
        for key in self._by_pod.get(uid, ()):
            if key in self._claims and self._claims[key].is_for_extended_resources:
                self._give_up(key, uid, has_ended=False)
        body = bodies.extended_claim(view, allocation)
        body["metadata"] |= dict.fromkeys(("name", "uid"), f"{uid}::extended-resources")
        return body

    def _give_up(self, key: str, pod_uid: str, *, has_ended: bool) -> None:
        if (claim := self._claims.get(key)) is None:
            return
        status = claim.body.get("status") or {}
        left = [each for each in status.get("reservedFor", ()) if each["uid"] != pod_uid]
        is_own = claim.owner and claim.owner.uid == pod_uid
        is_spent = claim.is_deleting or (is_own and (has_ended or claim.is_for_extended_resources))
        body = claim.body | {"status": status | {"reservedFor": left} if left else {}}
        self._cache.put_object(kinds.RESOURCE_CLAIM, key, None if is_spent and not left else body)

    def _put(self, body: Object, user: PodView) -> None:
        self._by_pod[user.metadata.uid][key_of(body)] = None
        self._cache.put_object(kinds.RESOURCE_CLAIM, key_of(body), body)
