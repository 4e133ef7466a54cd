"""The fields of an object that this version of Maar does not know, and that its CRDs keep."""

from collections.abc import Iterator
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cache

from maar.api.crds import RESOURCES, schema_of
from maar.api.kinds import Object
from maar.api.quantity import CPU, MEMORY, PODS

_RESOURCES = (CPU, MEMORY, PODS, "ephemeral-storage")
_ALIKE = 0.88
"""It takes `capabilty` for `capability`, but not `maxPartitions` for `minPartitions`."""


@dataclass(frozen=True, slots=True)
class UnknownField:
    path: str
    key: str
    siblings: tuple[str, ...]
    """The fields that are known in its place."""
    home: str = ""
    """For an amount of a resource, the field beside it that takes such amounts."""

    @property
    def meant(self) -> str | None:
        """The field that it is probably a misspelling of."""
        key, known = self.key.lower()[:100], {each.lower(): each for each in self.siblings}
        alike = get_close_matches(key, known, n=1, cutoff=_ALIKE)
        alike += [each for each in known if sorted(each) == sorted(key)]
        return known[alike[0]] if alike else None

    @property
    def misplacement(self) -> str:
        return f"an amount has no effect here: put it under {self.home}"

    def __str__(self) -> str:
        if self.home:
            return f"{self.path}: {self.misplacement}"
        advice = f'did you mean "{meant}"?' if (meant := self.meant) else "remove it, or upgrade"
        return f"{self.path}: Maar keeps this field, but does not know it or act on it: {advice}"


def unknown_fields(kind: str, body: Object) -> Iterator[UnknownField]:
    """Pod templates and other parts that Kubernetes defines are not looked into."""
    return _unknown("", body, _schema(kind))


@cache
def _schema(kind: str) -> Object:
    return next(schema_of(each) for each in RESOURCES if kind == each.KIND.name)


def _unknown(path: str, value: object, schema: Object) -> Iterator[UnknownField]:
    if isinstance(value, list) and "items" in schema:
        for position, each in enumerate(value):
            yield from _unknown(f"{path}[{position}]", each, schema["items"])
    elif isinstance(value, dict) and schema.keys() & {"properties", "additionalProperties"}:
        known = schema.get("properties", {})
        for key, each in value.items():
            here = f"{path}.{key}" if path else key
            if inner := known.get(key) or schema.get("additionalProperties"):
                yield from _unknown(here, each, inner)
            elif each is not None:
                yield UnknownField(here, key, tuple(known), _home(path, key, each, known))


def _home(path: str, key: str, value: object, known: Object) -> str:
    is_resource = key in _RESOURCES or "/" in key or key.startswith("hugepages-")
    if not is_resource or isinstance(value, dict | list):
        return ""
    lists = (name for name, schema in known.items() if _takes_amounts(schema))
    return " or ".join(f"{path}.{name}" for name in lists)


def _takes_amounts(schema: Object) -> bool:
    values = schema.get("additionalProperties")
    return isinstance(values, dict) and "x-kubernetes-int-or-string" in values
