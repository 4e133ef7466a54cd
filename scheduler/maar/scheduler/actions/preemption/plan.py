"""Finds the cheapest victims whose leaving lets a whole gang start, and proves that it does."""

from dataclasses import replace
from itertools import chain, islice

from maar.api.quantity import PODS, Amounts, add_to, raise_to
from maar.scheduler.actions.preemption.domain_costs import DomainCosts
from maar.scheduler.actions.preemption.offers import Offers
from maar.scheduler.actions.preemption.victims import Bundle, Victims
from maar.scheduler.cache.arrays import Mask
from maar.scheduler.cache.nodes import Assignment, quota_of
from maar.scheduler.cache.pods import Pod, PodState
from maar.scheduler.cache.queues import Queue
from maar.scheduler.framework.statement import Statement
from maar.scheduler.placement import members
from maar.scheduler.placement.allocator import Allocator
from maar.scheduler.placement.bounds import Demand
from maar.scheduler.placement.members import PodSet
from maar.scheduler.placement.placer import Placer, Search
from maar.scheduler.placement.quota import headroom_of
from maar.scheduler.placement.rest import Rest
from maar.scheduler.placement.room import Sizes

# Bounds the pods that are placed in trying to spare victims.
_MOST_TRIED_PLACEMENTS = 30_000
_PLACEMENTS_PER_POD_SET = 20
# A placement that calls a user's plugin counts as this many.
_PLACEMENTS_PER_CALL = 10
# Bounds the candidates that are priced, each once for every size of pod in the gang.
_MOST_OFFERED_PODS = 200_000


class EvictionPlan:
    """All of it happens in the caller's statement."""

    def __init__(self, victims: Victims, statement: Statement) -> None:
        self.bundles: list[Bundle] = []
        self._cache = victims.cache
        self._framework = victims.framework
        self._gang = victims.gang
        self._victims = victims
        self._statement = statement
        self._homes: dict[Pod, Assignment] = {}
        victims.start_over()

    def find(
        self, allocator: Allocator, within: Mask | None, costs: DomainCosts
    ) -> list[Assignment] | None:
        """Returns where the gang's minimum goes once `bundles` have left."""
        gang, search = self._gang, Search(within=within)
        pod_sets = allocator.pod_sets(gang)
        cheapest = members.cheapest_first(pod_sets, self._cache.nodes.total)
        # The dearest first: on full nodes, no pod set has more places than another.
        chosen = list(filter(None, members.choose_members(gang, cheapest)))[::-1]
        before = self._statement.savepoint
        sizes = _joined(allocator.placer, chosen)
        if len(sizes) > 1 and len(sizes) * len(self._victims.pods) > _MOST_OFFERED_PODS:
            return None
        if gang.subjobs:
            if not self._clear_for_subgroups(allocator, search, costs):
                return None
        elif not all(self._clear_nodes(allocator.placer, pod_set, search) for pod_set in sizes):
            return None
        if not self._clear_rest(allocator.rest):
            return None
        placements = self._statement.placements(since=before)
        for each in placements:
            self._statement.move(each.pod, PodState.WAITING, None)
        need = allocator.need(gang, pod_sets)
        raise_to(need, quota_of(placements))
        if not self.relieve(need, {}):
            return None
        return self._spare(allocator, sizes, search) or self._prove(allocator, placements, search)

    def relieve(self, need: Amounts, shortage: Amounts) -> bool:
        """Takes victims until the quota allows `need`, and they add up to the `shortage`."""
        shortage, candidates = dict(shortage), iter(self._victims.pods)
        while True:
            exceeded = headroom_of(self._cache, self._framework, self._gang).exceeded_by(need)
            wanted = [(limit.resource, limit.queue, limit.is_tenants) for limit in exceeded]
            root = self._cache.queues.root
            wanted += [(name, root, False) for name, amount in shortage.items() if amount > 0]
            if not wanted:
                return True
            helpful = (
                pod for pod in candidates if any(self._relieves(pod, *each) for each in wanted)
            )
            bundle = next(filter(None, map(self._victims.bundle, helpful)), None)
            if bundle is None:
                return False
            self._take(bundle)
            add_to(shortage, bundle.amounts, -1)

    def _relieves(self, pod: Pod, resource: str, queue: Queue, is_tenants: bool) -> bool:
        """A limit of the tenant's own making costs no other namespace its pods."""
        if pod.gang is None or (is_tenants and pod.gang.namespace != self._gang.namespace):
            return False
        return resource in pod.charges and queue in pod.gang.charged.path

    def shed_to_share(self) -> bool:
        """Takes victims in the gang's own queue until that leaves it entitled to reclaim."""
        victims, excess = self._victims, self._victims.excess()
        for pod in victims.pods:
            if not excess.isdisjoint(pod.charges) and (bundle := victims.bundle(pod)):
                self._take(bundle)
                excess = victims.excess()
        return victims.is_entitled()

    def _clear_for_subgroups(
        self, allocator: Allocator, search: Search, costs: DomainCosts
    ) -> bool:
        """Each that finds no room gets the domain that is cheapest by then."""
        gang, placer = self._gang, allocator.placer
        subgroups = allocator.subgroups(gang, self._statement)
        chosen, packing = subgroups.minimum, subgroups.packing
        for kind in packing.kinds(chosen):
            while kind := packing.place(kind, search):
                pod_sets = packing.pod_sets(kind[:1])
                tiers = [each.within(search.within) for each in packing.tiers(kind[0])]
                need = Sizes.of(placer, pod_sets).need(pod_sets)
                domain = next(iter(costs.cheapest_first(tiers, Demand.whole(pod_sets), need)), None)
                dearest = members.cheapest_first(pod_sets, placer.nodes.total, reverse=True)
                within = replace(search, within=domain)
                if domain is None or not all(self._clear_nodes(placer, s, within) for s in dearest):
                    return False
                if not (kind := kind[1:]):
                    break
        return bool(chosen) and not gang.missing

    def _clear_nodes(self, placer: Placer, pod_set: PodSet, search: Search) -> bool:
        offers = None
        rest = pod_set[placer.place(pod_set, self._statement, search) :]
        while rest:
            offers = offers or Offers(placer, self._victims, rest[0], search.within)
            if not (bundles := offers.take_cheapest() or offers.take_from_afar()):
                return False
            for bundle in bundles:
                self._take(bundle)
            rest = rest[placer.place(rest, self._statement, search) :]
            if rest:
                freed = (self._homes[pod].node for bundle in bundles for pod in bundle.pods)
                offers.renew(dict.fromkeys(freed), rest[0])
        return True

    def _clear_rest(self, rest: Rest) -> bool:
        """Takes victims until its pods to come fit too. `_spare` puts back the needless."""
        gang, candidates, count = self._gang, iter(self._victims.pods), 1
        while rest.obstacle(gang):
            wanted = gang.to_come.keys() - {PODS}
            helpful = (pod for pod in candidates if not wanted.isdisjoint(pod.charges))
            taken = len(self.bundles)
            for bundle in islice(filter(None, map(self._victims.bundle, helpful)), count):
                self._take(bundle)
            if len(self.bundles) == taken:
                return False
            count *= 2
        return True

    def _prove(
        self, allocator: Allocator, placements: list[Assignment], search: Search
    ) -> list[Assignment] | None:
        """A later victim may have been the peer that an earlier pod was placed beside."""
        before = self._statement.savepoint
        is_followed = all(allocator.placer.follow(each, self._statement) for each in placements)
        if not is_followed or allocator.rest.obstacle(self._gang):
            self._statement.discard(since=before)
            if allocator.start(self._gang, self._statement, search=search):
                return None
        return allocator.room_taken(self._gang, self._statement, since=before)

    def _take(self, bundle: Bundle) -> None:
        if self._victims.heeds(bundle.gang):
            self._victims.budgets.spend(bundle.pods)
        self.bundles.append(bundle)
        for pod in bundle.pods:
            if pod.assignment:
                self._homes[pod] = pod.assignment
            self._statement.remove(pod)

    def _spare(
        self, allocator: Allocator, chosen: list[PodSet], search: Search
    ) -> list[Assignment]:
        """Puts back each victim that the gang can do without, the dearest first."""
        statement, placements, work = self._statement, [], 0
        cost, spared = self._victims.cost, set()
        searches = [(pod_set, allocator.placer.narrowed(pod_set[0], search)) for pod_set in chosen]
        is_slow = any(each.has("filter") or each.has("score") for each in self._framework.hosted)
        effort = self._gang.missing * (_PLACEMENTS_PER_CALL if is_slow else 1)
        gone_whole = {bundle.gang for bundle in self.bundles if bundle.is_whole}
        for bundle in sorted(self.bundles, key=lambda b: (b.is_whole, cost([b])), reverse=True):
            # Surplus pods must not stay behind when the rest of their gang goes.
            if work > _MOST_TRIED_PLACEMENTS or (bundle.gang in gone_whole and not bundle.is_whole):
                continue
            gone = statement.savepoint
            for pod in bundle.pods:
                statement.place(self._homes[pod])
            back = statement.savepoint
            if all(allocator.placer.places(each, where) >= len(each) for each, where in searches):
                work += effort + _PLACEMENTS_PER_POD_SET * len(chosen)
                if allocator.start(self._gang, statement, search=search) is None:
                    placements = allocator.room_taken(self._gang, statement, since=back)
                    spared.add(bundle)
                    gone_whole.discard(bundle.gang)
            statement.discard(since=back if bundle in spared else gone)
        self.bundles = [bundle for bundle in self.bundles if bundle not in spared]
        return placements


def _joined(placer: Placer, pod_sets: list[PodSet]) -> list[PodSet]:
    """Tasks whose pods need the same of a node can share one search for victims."""
    alike = members.grouped(pod_sets, lambda s: s[0] if placer.constraints(s[0]) else s[0].shape)
    return [list(chain.from_iterable(each)) for each in alike]
