"""The changes that a gang's owner can make."""

from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial

from maar.api import cards, kinds
from maar.api.kinds import Object
from maar.api.quantity import PODS, amount_of, amounts_of, format_amount, format_amounts
from maar.api.queue_access import is_system_class
from maar.api.selectors import tolerates
from maar.explain.changes import Change, Patch, Remedy, fixed, is_sound, round_step
from maar.explain.claim_remedies import ClaimRemedies
from maar.explain.findings import Findings
from maar.explain.owner import OwnObject
from maar.explain.report import Advice
from maar.explain.subject import Subject
from maar.explain.topology_remedies import TopologyRemedies

_MOST_OF_A_KIND = 4
_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_CARD_RULES = (
    cards.USE_TYPE, cards.NO_USE_TYPE, cards.USE_UUID, cards.NO_USE_UUID, cards.MODE,
    cards.GROUP_POLICY,
)  # fmt: skip
_AFFINITIES = {
    "nodeAffinity": "node affinity",
    "podAffinity": "pod affinity",
    "podAntiAffinity": "pod anti-affinity",
}


class OwnRemedies:
    def __init__(self, findings: Findings, subject: Subject) -> None:
        self._findings = findings
        self._gang = findings.gang
        self._subject = subject
        self._own = OwnObject(subject)
        self._specs = [pod_set[0].view.spec for pod_set in findings.pod_sets]

    def __iter__(self) -> Iterator[Remedy]:
        gang, subject = self._gang, self._subject
        if subject.group is None:
            yield fixed(self._new_group())
            return
        claims = ClaimRemedies(self._findings)
        yield from claims.creations()
        if subject.has_bound_pods or (subject.job and not is_sound(subject.job)):
            return
        topology = TopologyRemedies(self._findings, self._own)
        # The subgroups that must start keep their pods, whatever the gang's own minimum.
        least = max(sum(each.minimum * each.size for each in gang.spec.policies), 1)
        if gang.spec.minimum > least:
            yield Remedy(range(gang.spec.minimum - 1, least - 1, -1), self._minimum)
        yield from topology.fewer_subgroups()
        yield from self._priority()
        # Whatever keeps the controller from making its pods would keep it from making new ones.
        if subject.job and gang.admitted and len(gang.pods) < gang.spec.minimum:
            return
        yield from topology
        yield from map(fixed, (*self._tolerations(), *self._placement_rules(), *self._features()))
        yield from map(fixed, self._card_rules())
        yield from claims.rewrites()
        yield from self._requests()

    def _new_group(self) -> Change:
        gang = self._gang
        namespace, name = kinds.split_key(gang.key)
        spec = {"minMember": len(gang.waiting), "queue": gang.spec.queue}
        body = {"metadata": {"namespace": namespace, "name": name}, "spec": spec}
        summary = f'create PodGroup "{name}", with minMember {len(gang.waiting)}'
        return Change(Advice("podGroup", summary), [Patch(kinds.POD_GROUP, gang.key, body)])

    def _minimum(self, count: int) -> Change:
        old, field = self._gang.spec.minimum, "minAvailable" if self._subject.job else "minMember"
        spec: Object = {field: count}
        summary = f"lower {field} from {old} to {count}"
        if resources := self._min_resources():
            scaled = {name: -(-amount * count // old) for name, amount in resources.items()}
            spec["minResources"] = format_amounts(scaled)
            summary += ", and minResources in step"
        return self._own.patch("minimum", summary, {"spec": spec})

    def _min_resources(self) -> dict[str, int]:
        """Those that the owner wrote. A Job's follow from its tasks."""
        group = self._gang.group
        return amounts_of(group.spec.min_resources) if group and not self._subject.job else {}

    def _priority(self) -> Iterator[Remedy]:
        classes = self._findings.cache.objects[kinds.PRIORITY_CLASS].items()
        higher = sorted(
            (body["value"], name)
            for name, body in classes
            if body["value"] > self._gang.priority and not is_system_class(name)
        )

        def change(index: int) -> Change:
            value, name = higher[index]
            summary = f'raise its priority from {self._gang.priority} to {value}, class "{name}"'
            return self._own.patch("priority", summary, {"spec": {"priorityClassName": name}})

        if higher:
            yield Remedy(range(len(higher)), change)

    def _tolerations(self) -> Iterator[Change]:
        views = self._findings.cache.nodes.views()
        taints = Counter(taint for _, view in views for taint in view.spec.taints)
        refusing: Counter[str] = Counter()
        for taint, count in taints.items():
            # These mark a node that is unfit or cordoned, which no toleration mends.
            if taint.effect == "PreferNoSchedule" or taint.key.startswith("node.kubernetes.io/"):
                continue
            if not all(tolerates(spec.tolerations, taint) for spec in self._specs):
                refusing[taint.key] += count
        for key, _ in refusing.most_common(_MOST_OF_A_KIND):
            summary = f"add the toleration {{key: {key}, operator: Exists}}"
            yield _respec("toleration", summary, partial(_tolerate, key))

    def _placement_rules(self) -> Iterator[Change]:
        specs = self._specs
        selectors = {
            key: value for spec in specs for key, value in (spec.node_selector or {}).items()
        }
        for key in sorted(selectors)[:_MOST_OF_A_KIND]:
            summary = f"drop {key}={selectors[key]} from the nodeSelector"
            yield _respec("selector", summary, partial(_drop, ("nodeSelector", key)))
        for field, name in _AFFINITIES.items():
            if any(((spec.affinity or {}).get(field) or {}).get(_REQUIRED) for spec in specs):
                path = ("affinity", field, _REQUIRED)
                yield _respec("affinity", f"drop the required {name}", partial(_drop, path))
        if any(spec.topology_spread_constraints for spec in specs):
            summary = "set whenUnsatisfiable to ScheduleAnyway in the topologySpreadConstraints"
            yield _respec("spread", summary, _soften_spread)
        if any(pod_set[0].shape.host_ports for pod_set in self._findings.pod_sets):
            yield _respec("hostPort", "drop the host ports", _drop_host_ports)

    def _card_rules(self) -> Iterator[Change]:
        pods = [pod_set[0] for pod_set in self._findings.pod_sets]
        for key in _CARD_RULES:
            if any(pod.shape.devices and key in pod.view.metadata.annotations for pod in pods):
                advice = Advice("cards", f"drop the pods' annotation {key}")
                yield Change(advice, respec=lambda _: None, dropped_annotation=key)

    def _features(self) -> Iterator[Change]:
        gang = self._gang
        if any(pod.view.spec.scheduling_gates for pod in gang.pods.values()):
            yield _respec("gates", "drop the schedulingGates", partial(_drop, ("schedulingGates",)))
        if gang.spec.unsupported and not self._own.is_job:
            body = {"spec": {"subGroupPolicy": None}}
            yield self._own.patch("unsupported", "drop the subGroupPolicy", body)

    def _requests(self) -> Iterator[Remedy]:
        largest: dict[str, int] = {}
        for shape in {pod.shape for pod in self._gang.waiting.values()}:
            for name, amount in (shape.plain or shape).requests.items():
                largest[name] = max(largest.get(name, 0), amount)
        for name in sorted(largest.keys() - {PODS})[:_MOST_OF_A_KIND]:
            unit = round_step(name, largest[name])
            if sizes := range((largest[name] - 1) // unit * unit, 0, -unit):
                yield Remedy(sizes, partial(self._request, name, largest[name]))

    def _request(self, name: str, old: int, new: int) -> Change:
        summary = (
            f"ask for at most {format_amount(name, new)} {name} a pod,"
            f" not {format_amount(name, old)}"
        )
        patches = []
        if total := self._min_resources().get(name):
            scaled = format_amount(name, -(-total * new // old))
            body = {"spec": {"minResources": {name: scaled}}}
            patches.append(Patch(kinds.POD_GROUP, self._gang.key, body))
            summary += f", and for {scaled} in minResources"
        return Change(Advice("request", summary), patches, partial(_lower, name, new))


def _respec(kind: str, summary: str, edit: Callable[[Object], object]) -> Change:
    return Change(Advice(kind, summary), respec=edit)


def _tolerate(key: str, spec: Object) -> None:
    spec["tolerations"] = [*(spec.get("tolerations") or ()), {"key": key, "operator": "Exists"}]


def _drop(path: tuple[str, ...], spec: Object) -> None:
    for name in path[:-1]:
        spec = spec.get(name) or {}
    spec.pop(path[-1], None)


def _soften_spread(spec: Object) -> None:
    for constraint in spec.get("topologySpreadConstraints") or ():
        constraint["whenUnsatisfiable"] = "ScheduleAnyway"


def _containers(spec: Object) -> list[Object]:
    return [*(spec.get("containers") or ()), *(spec.get("initContainers") or ())]


def _drop_host_ports(spec: Object) -> None:
    for container in _containers(spec):
        for port in container.get("ports") or ():
            port.pop("hostPort", None)


def _lower(name: str, most: int, spec: Object) -> None:
    """The container that asks for the most gives up the excess, with its limit if that is equal."""

    def asked(container: Object) -> int:
        resources = container.get("resources") or {}
        given = (resources.get("limits") or {}) | (resources.get("requests") or {})
        return amount_of(name, given.get(name, 0))

    together = [
        spec.get("containers") or [],
        *([each] for each in spec.get("initContainers") or ()),
    ]
    for containers in filter(None, together):
        largest = max(containers, key=asked)
        old, excess = asked(largest), sum(map(asked, containers)) - most
        if 0 < excess < old:
            for part in filter(None, map(largest["resources"].get, ("requests", "limits"))):
                if amount_of(name, part.get(name, 0)) == old:
                    part[name] = format_amount(name, old - excess)
