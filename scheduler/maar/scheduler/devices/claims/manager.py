"""Keeps the pods' requests, and the devices that claims hold, in step with the cluster."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from weakref import WeakValueDictionary

from maar.api import kinds
from maar.api.kinds import Kind, Object, key_of, object_key, split_key
from maar.api.views import PodView
from maar.scheduler.cache.cache import Cache
from maar.scheduler.cache.cluster_state import Tracker
from maar.scheduler.cache.counters import Allocation
from maar.scheduler.cache.devices import DeviceManager
from maar.scheduler.cache.events import EventType
from maar.scheduler.cache.nodes import Node
from maar.scheduler.cache.pods import Pod, PodState, reported_state
from maar.scheduler.cache.shapes import Shape
from maar.scheduler.devices.claims import WATCHES
from maar.scheduler.devices.claims.allocation import ClaimAllocation
from maar.scheduler.devices.claims.catalog import Change
from maar.scheduler.devices.claims.charges import Offer
from maar.scheduler.devices.claims.extended import class_of, extended_requests
from maar.scheduler.devices.claims.known import KnownClaims, references
from maar.scheduler.devices.claims.objects import Claim, ClaimSpec, read_claim, read_spec
from maar.scheduler.devices.claims.request import ClaimsRequest, Entry
from maar.scheduler.devices.claims.unattached import Unattached
from maar.scheduler.devices.claims.withdrawn import Withdrawn

_UNKNOWN = ClaimSpec(())
# Each is worked out for every device of the cluster, while other pods wait.
_MOST_SUBREQUESTS = 64
_TOO_MANY = ClaimSpec(
    (), fault=f"the pod has over {_MOST_SUBREQUESTS} requests and alternatives; merge some"
)
_DONE = (PodState.SUCCEEDED, PodState.FAILED, PodState.GONE)


class Claims(DeviceManager, Tracker):
    def __init__(self, cache: Cache) -> None:
        self.known = KnownClaims(cache)
        self.catalog = self.known.catalog
        self.unattached = Unattached(self.known)
        self.on_gate: Callable[[Pod], None] = lambda _: None
        """Hears of a pod whose `gate` changed with no change to the pod."""
        self._cache = cache
        self._requests: WeakValueDictionary[object, ClaimsRequest] = WeakValueDictionary()
        self._named: dict[Pod, list[str]] = {}
        self._for_extended: dict[str, dict[str, None]] = {}
        """By a pod's uid, the claims that were made for its extended resources."""
        self._by_pool: dict[str, dict[str, None]] = {}
        """The claims that have devices of each."""
        self._withdrawn = Withdrawn(self.known)
        self._deallocating: set[str] = set()
        self._changed: dict[str, None] = {}
        """Claims whose pods must be refreshed."""
        self._touched: dict[str, None] = {}
        """Claims whose pods have changed."""
        self._are_templates_new = False

    def observe(self, kind: Kind, old: Object | None, new: Object | None) -> None:
        if (either := new or old) is None or kind not in WATCHES:
            return
        if kind is kinds.RESOURCE_CLAIM:
            self._put(key_of(either), new)
        elif kind is kinds.RESOURCE_CLAIM_TEMPLATE:
            self.known.templates.pop(key_of(either), None)
            if new:
                self.known.templates[key_of(new)] = read_spec(new["spec"].get("spec") or {})
            self._are_templates_new = True
        else:
            self.catalog.observe(kind, old, new)

    def learn(self, body: Object) -> None:
        """Takes a claim from a reply, so that its devices count before the watch shows them."""
        known = self.known.claims.get(key_of(body))
        if known and known.uid == body["metadata"]["uid"]:
            body["metadata"].pop("managedFields", None)
            self._put(known.key, body)
            self._cache.notify(WATCHES[kinds.RESOURCE_CLAIM].event)

    def is_ahead_of_watch(self, key: str) -> bool:
        claim, seen = self.known.claims.get(key), self._cache.objects[kinds.RESOURCE_CLAIM].get(key)
        return bool(claim and seen and int(seen["metadata"]["resourceVersion"]) < claim.version)

    def made_for(self, pod: Pod) -> list[Claim]:
        """The claims for its extended resources."""
        return [self.known.claims[k] for k in self._for_extended.get(pod.view.metadata.uid, ())]

    def set_deallocating(self, key: str, is_so: bool) -> None:
        """While the runtime takes a claim's devices back, no pod is placed with them."""
        (self._deallocating.add if is_so else self._deallocating.discard)(key)
        self._changed[key] = None

    def request(self, view: PodView, plain: Shape, *, is_placed: bool) -> ClaimsRequest | None:
        classes, extended = self.catalog.offer.classes, plain.extended_resources
        has_extended = extended and any(class_of(name, classes) for name in extended)
        # A running pod keeps the claim that was made for it, also once the class has gone.
        has_claim = is_placed and view.status.extended_resource_claim_status
        if not (view.spec.resource_claims or has_extended or has_claim):
            return None
        entries = tuple(self._entry(view, *each, is_placed=is_placed) for each in references(view))
        if sum(len(each.spec.subrequests) for each in entries) > _MOST_SUBREQUESTS:
            entries = (Entry(_TOO_MANY),)
        key = entries, extended_requests(view.spec, classes) if has_extended else ()
        if (request := self._requests.get(key)) is None:
            request = self._requests[key] = ClaimsRequest(self.known, *key)
        return request

    def gate(self, view: PodView) -> str:
        if not view.spec.resource_claims:
            return ""
        return next(filter(None, (self._fault(view, *each) for each in references(view))), "")

    def allocations(
        self, view: PodView, plain: Shape, node: Node, known: Sequence[Allocation]
    ) -> Iterator[Allocation]:
        """A pod keeps the devices that were planned for it until it is bound."""
        mine = [each for each in known if isinstance(each, ClaimAllocation)]
        planned, is_bound = {each.holder: each for each in mine}, bool(view.spec.node_name)
        for key, _ in references(view):
            stored = self.known.allocation(key) if is_bound else None
            if found := stored or planned.get(key):
                yield found.shared() if self._is_shared(key) else self._own(found)
        status = view.status.extended_resource_claim_status
        key = object_key(view.metadata.namespace, status.resource_claim_name) if status else ""
        is_own = is_bound and key in self._for_extended.get(view.metadata.uid, ())
        stored = self.known.allocation(key, is_extended=True) if is_own else None
        yield from [stored] if stored else (each for each in mine if each.is_extended)

    def follow_pod(self, pod: Pod, view: PodView | None) -> None:
        if self._for_extended:
            self._touched.update(self._for_extended.get(pod.view.metadata.uid, {}))
        if not pod.view.spec.resource_claims:
            return
        is_user = view and reported_state(view) not in _DONE
        new = [key for key, _ in references(view) if key] if view and is_user else []
        old = self._named.pop(pod, [])
        if new:
            self._named[pod] = new
        for key in dict.fromkeys(old + new):
            was_shared, users = self._is_shared(key), self.known.users.setdefault(key, {})
            if key in new:
                users[pod] = None
            else:
                del users[pod]
            if not users:
                del self.known.users[key]
            (self._touched if was_shared == self._is_shared(key) else self._changed)[key] = None

    def follow_node(self, name: str) -> None:
        node = self._cache.nodes.by_name.get(name)
        for pod in node.pods.values() if node and self._by_pool else ():
            self._touched.update(dict.fromkeys(self._named.get(pod, ())))
            self._touched.update(self._for_extended.get(pod.view.metadata.uid, {}))

    def settle(self) -> None:
        offer = self.catalog.offer
        if (change := self.catalog.settle()) is not None:
            self._follow_catalog(change, offer)
        is_news = change is not None and any(change)
        if self._are_templates_new:
            self._are_templates_new = False
            self._refresh([pod for pod in self._cache.pods.values() if pod.gate])
        while self._changed:
            key, _ = self._changed.popitem()
            self._touched[key] = None
            for pod in self._pods_of(key):
                self._refresh_pod(pod)
        while self._touched:
            key, _ = self._touched.popitem()
            self.unattached.update(key, pods := self._pods_of(key))
            is_news |= self._withdrawn.update(key, pods)
        if is_news or change is not None:
            self.catalog.publish(self._withdrawn.by_claim.values(), is_news=is_news)

    def _follow_catalog(self, change: Change, old: Offer) -> None:
        self.known.forget_demands()
        new = self.catalog.offer
        are_all_new = old.classes != new.classes
        if not (any(change) or are_all_new or old.with_plugins != new.with_plugins):
            return
        repriced = {each for each in list(self._requests.values()) if each.reprice()}
        if repriced or are_all_new:
            pods = self._cache.pods.values()
            self._refresh(
                [p for p in pods if are_all_new or repriced.intersection(p.shape.devices)]
            )
        for pool in self._by_pool if are_all_new or change.has_rules else change.pools:
            self._changed.update(self._by_pool.get(pool, {}))

    def _refresh(self, pods: list[Pod]) -> None:
        for pod in pods:
            self._refresh_pod(pod)
        self._cache.groups.reread_for_devices()

    def _refresh_pod(self, pod: Pod) -> None:
        gate = pod.gate
        self._cache.pod_updates.refresh(pod)
        if pod.gate != gate:
            self.on_gate(pod)

    def _put(self, key: str, body: Object | None) -> None:
        old = self.known.claims.get(key)
        new = read_claim(body, old) if body else None
        if old and new and old.uid == new.uid and new.version < old.version:
            return  # The watch is behind a reply.
        if old and old.is_for_extended_resources and old.owner:
            del (owned := self._for_extended[old.owner.uid])[key]
            if not owned:
                del self._for_extended[old.owner.uid]
        if new and new.is_for_extended_resources and new.owner:
            self._for_extended.setdefault(new.owner.uid, {})[key] = None
        for pool in _pools_of(old):
            del self._by_pool[pool][key]
            if not self._by_pool[pool]:
                del self._by_pool[pool]
        for pool in _pools_of(new):
            self._by_pool.setdefault(pool, {})[key] = None
        if new:
            self.known.claims[key] = new
        else:
            self.known.claims.pop(key, None)
        if not (old and new and _for_pods(old) == _for_pods(new)):
            self._changed[key] = None
            return
        # A claim is written for each of its pods, and none of the others need be refreshed.
        self._touched[key] = None
        has_waiting = any(pod.node is None for pod in self.known.users.get(key, ()))
        if has_waiting and not set(old.consumers).issubset(new.consumers):
            # It may have been full.
            self._cache.nodes.rescore()
            self._cache.notify(EventType.FREED)

    def _pods_of(self, key: str) -> list[Pod]:
        claim, pods = self.known.claims.get(key), list(self.known.users.get(key, ()))
        if claim and claim.owner and claim.is_for_extended_resources:
            owner = self._cache.pods.get(claim.owner.pod)
            if owner and owner.view.metadata.uid == claim.owner.uid and owner not in pods:
                pods.append(owner)
        return pods

    def _is_shared(self, key: str) -> bool:
        return len(self.known.users.get(key, ())) > 1

    def _own(self, allocation: ClaimAllocation) -> ClaimAllocation:
        if not allocation.is_shared:
            return allocation
        devices = (self.catalog.devices.get(each.device) for each in allocation.results)
        is_local = all(each and each.is_local for each in devices)
        return replace(allocation, is_shared=False, is_local=is_local)

    def _entry(self, view: PodView, key: str, entry: Object, *, is_placed: bool) -> Entry:
        claim = self.known.claims.get(key) if view.metadata.uid else None
        if claim is None:
            name = entry.get("resourceClaimTemplateName") or ""
            return Entry(
                self.known.templates.get(object_key(view.metadata.namespace, name), _UNKNOWN)
            )
        is_allocated = claim.results is not None
        if self._is_shared(key) or (is_allocated and not (is_placed or view.spec.node_name)):
            return Entry(claim.spec, key, is_allocated)
        return Entry(claim.spec)

    def _fault(self, view: PodView, key: str, entry: Object) -> str:
        template = entry.get("resourceClaimTemplateName") or ""
        if not key:
            if object_key(view.metadata.namespace, template) not in self.known.templates:
                return f'ResourceClaimTemplate "{template}" does not exist; create it'
            return f'the claim controller has yet to make a claim from the template "{template}"'
        claim, name = self.known.claims.get(key), f'ResourceClaim "{split_key(key)[1]}"'
        if claim is None:
            return f"{name} does not exist" + ("" if template else "; create it")
        if claim.is_deleting:
            return f"{name} is being deleted"
        if template and (claim.owner is None or claim.owner.uid != view.metadata.uid):
            return f"{name} was made for another pod"
        return f"{name} is being deallocated" if key in self._deallocating else ""


def _for_pods(claim: Claim) -> tuple[object, ...]:
    """All that its pods' requests, gates and devices follow from."""
    allocation = (claim.body.get("status") or {}).get("allocation")
    owner = claim.owner, claim.is_for_extended_resources
    return claim.uid, claim.spec, claim.is_deleting, owner, allocation


def _pools_of(claim: Claim | None) -> set[str]:
    return {each.device.rpartition("/")[0] for each in claim.results or ()} if claim else set()
