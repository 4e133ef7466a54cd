"""The changes to a gang's ResourceClaims, to their templates and to their classes."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from typing import NamedTuple

from maar.api import kinds
from maar.api.kinds import Kind, Object, object_key, split_key
from maar.api.selectors import tolerates
from maar.explain.changes import Change, Patch, Remedy, Rewrite, fixed, round_step
from maar.explain.findings import Findings
from maar.explain.report import Advice
from maar.scheduler.devices.claims.manager import Claims
from maar.scheduler.devices.claims.matches import format_thousandths
from maar.scheduler.devices.claims.objects import ClaimSpec, SubRequest
from maar.scheduler.placement.shortfall import counted

_MOST_OF_A_KIND = 4
_LONGEST_QUOTE = 100


class _Source(NamedTuple):
    """A claim or a template that the gang's pods name."""

    kind: Kind
    key: str
    spec: ClaimSpec | None
    """None if it does not exist."""

    def __str__(self) -> str:
        return f'{self.kind.name} "{split_key(self.key)[1]}"'


class ClaimRemedies:
    def __init__(self, findings: Findings) -> None:
        self._known = findings.cache.tracker(Claims).known
        named = {
            (kind, object_key(findings.gang.namespace, entry[field]))
            for pod in findings.gang.pods.values()
            for entry in (() if pod.is_bound else pod.view.spec.resource_claims)
            for field, kind in (
                ("resourceClaimName", kinds.RESOURCE_CLAIM),
                ("resourceClaimTemplateName", kinds.RESOURCE_CLAIM_TEMPLATE),
            )
            if entry.get(field)
        }
        sources = (self._source(*each) for each in sorted(named, key=str))
        self._sources = list(islice(filter(None, sources), _MOST_OF_A_KIND))

    def creations(self) -> Iterator[Remedy]:
        """Nobody knows what the missing object would say, so the check takes the mildest."""
        for each in self._sources:
            if each.spec is None:
                namespace, name = split_key(each.key)
                metadata = {"namespace": namespace, "name": name, "uid": f"{name}+new"}
                summary = f"create {each} (checked with one that asks for no device)"
                yield _creation("resourceClaim", summary, each.kind, each.key, metadata)
        specs = (each.spec for each in self._sources if each.spec)
        classes = {each.criteria.class_name for spec in specs for each in spec.subrequests}
        for name in sorted(classes - self._known.catalog.table.classes.keys())[:_MOST_OF_A_KIND]:
            summary = f'create DeviceClass "{name}" (checked with one that matches every device)'
            yield _creation("deviceClass", summary, kinds.DEVICE_CLASS, name, {"name": name})

    def rewrites(self) -> Iterator[Remedy]:
        for source in self._sources:
            for request in source.spec.subrequests[:_MOST_OF_A_KIND] if source.spec else ():
                yield from self._of_request(source, request)
            if source.spec and source.spec.constraints:
                edit = partial(_set, "constraints", [])
                yield fixed(_rewrite("constraint", source, "without the constraints", edit))

    def _source(self, kind: Kind, key: str) -> _Source | None:
        """None for a claim that has its devices."""
        if kind is kinds.RESOURCE_CLAIM_TEMPLATE:
            return _Source(kind, key, self._known.templates.get(key))
        if (claim := self._known.claims.get(key)) and claim.results is not None:
            return None
        return _Source(kind, key, claim.spec if claim else None)

    def _of_request(self, source: _Source, request: SubRequest) -> Iterator[Remedy]:
        criteria, where = request.criteria, f'in request "{request.name}"'

        def change(kind: str, how: str, edit: Callable[[Object], object]) -> Change:
            return _rewrite(kind, source, f"{how} {where}", partial(_in, request.name, edit))

        def fewer(count: int) -> Change:
            how = f"with {counted(count, 'device')}, not {request.number},"
            return change("devices", how, partial(_set, "count", count))

        def smaller(name: str, old: int, amount: int) -> Change:
            text = format_thousandths(name, amount)
            how = f"with {text} {name}, not {format_thousandths(name, old)},"
            return change("capacity", how, partial(_ask_for, name, text))

        if request.number and request.number > 1:
            yield Remedy(range(request.number - 1, 0, -1), fewer)
        for name, amount in criteria.capacity[:_MOST_OF_A_KIND]:
            step = round_step(f"{name}.", amount // 1000) * 1000
            if sizes := range((amount - 1) // step * step, 0, -step):
                yield Remedy(sizes, partial(smaller, name, amount))
        for expression in criteria.selectors[:_MOST_OF_A_KIND]:
            line = " ".join(expression.split())
            quote = line if len(line) <= _LONGEST_QUOTE else f"{line[:_LONGEST_QUOTE]}…"
            edit = partial(_unselect, expression)
            yield fixed(change("deviceSelector", f"without the selector `{quote}`", edit))
        taints = self._known.catalog.table.taints
        barring = {each.key for each in taints if not tolerates(criteria.tolerations, each)}
        for key in sorted(barring)[:_MOST_OF_A_KIND]:
            how = f"with the toleration {{key: {key}, operator: Exists}}"
            yield fixed(change("deviceToleration", how, partial(_tolerate, key)))


def _creation(advice: str, summary: str, kind: Kind, key: str, metadata: Object) -> Remedy:
    patch = Patch(kind, key, {"metadata": metadata, "spec": {}})
    return fixed(Change(Advice(advice, summary), [patch]))


def _rewrite(kind: str, source: _Source, how: str, edit: Callable[[Object], object]) -> Change:
    """Neither a claim's spec nor a template's can be edited."""

    def rewrite(body: Object) -> None:
        spec = body["spec"] if source.kind is kinds.RESOURCE_CLAIM else body["spec"]["spec"]
        edit(spec["devices"])

    advice = Advice(kind, f"make {source} again, {how}")
    return Change(advice, respec=lambda _: None, rewrite=Rewrite(source.kind, source.key, rewrite))


def _in(name: str, edit: Callable[[Object], object], devices: Object) -> None:
    parent, _, alternative = name.partition("/")
    request = next(each for each in devices["requests"] if each["name"] == parent)
    options = (each for each in request.get("firstAvailable") or () if each["name"] == alternative)
    edit(next(options) if alternative else request["exactly"])


def _set(field: str, value: object, holder: Object) -> None:
    holder[field] = value


def _ask_for(capacity: str, amount: str, request: Object) -> None:
    request["capacity"]["requests"][capacity] = amount


def _unselect(expression: str, request: Object) -> None:
    request["selectors"] = [s for s in request["selectors"] if s["cel"]["expression"] != expression]


def _tolerate(key: str, request: Object) -> None:
    request["tolerations"] = [*request.get("tolerations", ()), {"key": key, "operator": "Exists"}]
