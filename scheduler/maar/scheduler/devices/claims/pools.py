"""Reads a pool's ResourceSlices as devices."""

import sys
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple, TypeAlias

import msgspec

from maar.api.kinds import Object
from maar.api.views import Taint
from maar.scheduler.cache.counters import Counters, DeviceCounter
from maar.scheduler.devices.cel.selector import Attribute, DeviceFacts
from maar.scheduler.devices.claims.objects import thousandths

SHARES = 2**16
"""What a device's own counter has. An exclusive allocation takes it all, and a shared one 1."""
_CACHED_NAMES = 16

Consumed: TypeAlias = tuple[tuple[str, int], ...]


class Capacity(NamedTuple):
    """Its amounts are in thousandths."""

    name: str
    value: int
    default: int | None = None
    valid_values: tuple[int, ...] = ()
    least: int = 0
    step: int = 0
    most: int | None = None

    def consumed(self, request: int | None) -> int | None:
        """None if the policy, or the whole capacity, is too small for the request."""
        amount = self.value if self.default is None else self.default
        if request is not None and request != self.default:
            amount = max(request, self.least)
            amount += (self.least - amount) % self.step if self.step else 0
            amount = min((n for n in self.valid_values if n >= amount), default=amount)
            is_valid = not self.valid_values or amount in self.valid_values
            if not is_valid or (self.most is not None and amount > self.most):
                return None
        return amount if amount <= self.value else None


class Size(NamedTuple):
    """Devices of one size give a request the same."""

    allows_multiple: bool
    capacities: tuple[Capacity, ...]

    def consumed(self, requests: Consumed) -> Consumed | None:
        """What an allocation takes of each capacity. None if the device is too small."""
        asked = dict(requests)
        amounts = [
            (each.name, each.consumed(asked.pop(each.name, None))) for each in self.capacities
        ]
        consumed = tuple((name, amount) for name, amount in amounts if amount is not None)
        if asked or len(consumed) < len(amounts):
            return None
        return consumed if self.allows_multiple else self.whole

    @property
    def whole(self) -> Consumed:
        return tuple((each.name, each.value) for each in self.capacities)


@dataclass(frozen=True, slots=True, eq=False)
class Device:
    id: str
    """As `driver/pool/name`. Of these, only a pool's name can have a slash in it."""
    body: Object
    """Its entry in the slice."""
    place: Object
    """What has its `nodeName`, `nodeSelector` or `allNodes`."""
    size: Size
    taints: tuple[Taint, ...]
    users: DeviceCounter
    capacities: Mapping[str, DeviceCounter]
    """Only if it allows multiple allocations."""
    consumes: tuple[tuple[DeviceCounter, int], ...]
    """Of its pool's counter sets."""
    is_local: bool
    """All of its pool is on one node."""

    @property
    def driver(self) -> str:
        return self.id.partition("/")[0]

    def attribute(self, qualified: str) -> Attribute | None:
        attributes, (domain, _, name) = self.body.get("attributes") or {}, qualified.partition("/")
        found = attributes.get(qualified) or (domain == self.driver and attributes.get(name))
        return _attribute(found) if found else None

    def facts(self, names: frozenset[str] | None) -> DeviceFacts:
        """With the attributes and capacities of these bare names, or all."""

        def wanted(field: str) -> list[tuple[str, Object]]:
            return [
                (name if "/" in name else f"{driver}/{name}", value)
                for name, value in (self.body.get(field) or {}).items()
                if names is None or name.rpartition("/")[2] in names
            ]

        driver = self.driver
        return DeviceFacts(
            driver,
            {name: _attribute(value) for name, value in wanted("attributes")},
            {name: str(value["value"]) for name, value in wanted("capacity")},
            self.size.allows_multiple,
        )


@dataclass(slots=True, eq=False)
class Pool:
    id: str
    """As `driver/name`."""
    devices: list[Device]
    places: list[Object]
    fault: str = ""
    """Why none of its devices is allocated. It completes "the pool …"."""
    _facts: dict[frozenset[str] | None, list[bytes]] = field(default_factory=dict)

    @property
    def rank(self) -> tuple[object, ...]:
        has_conditions = any(each.body.get("bindingConditions") for each in self.devices)
        return has_conditions, *self.id.split("/", 1)

    def fingerprints(self, names: frozenset[str] | None) -> list[bytes]:
        """Equal for devices that have the same `facts`."""
        if names not in self._facts:
            if len(self._facts) >= _CACHED_NAMES:
                del self._facts[next(iter(self._facts))]
            self._facts[names] = [msgspec.json.encode(each.facts(names)) for each in self.devices]
        return self._facts[names]


def pool_id(resource_slice: Object) -> str:
    spec = resource_slice["spec"]
    return f"{spec['driver']}/{spec['pool']['name']}"


def read_pool(id: str, slices: Collection[Object], counters: Counters) -> Pool:
    """Only the highest generation counts."""
    newest = max(each["spec"]["pool"].get("generation", 0) for each in slices)
    by_name = sorted(slices, key=lambda each: each["metadata"]["name"])
    specs = [s["spec"] for s in by_name if s["spec"]["pool"].get("generation", 0) == newest]
    entries = [(spec, each) for spec in specs for each in spec.get("devices") or ()]
    places = [each if spec.get("perDeviceNodeSelection") else spec for spec, each in entries]
    homes = {each.get("nodeName") for each in places}
    is_local = len(homes) == 1 and all(homes)
    counter_sets = [each for spec in specs for each in spec.get("sharedCounters") or ()]
    shared = {
        (each["name"], name): counters.named(f"{id}:{each['name']}:{name}", thousandths(n["value"]))
        for each in counter_sets
        for name, n in (each.get("counters") or {}).items()
    }
    pool = Pool(id, [], places + specs)
    for (_, body), place in zip(entries, places, strict=True):
        consumed = [
            (shared.get((each["counterSet"], name)), thousandths(amount["value"]))
            for each in body.get("consumesCounters") or ()
            for name, amount in (each.get("counters") or {}).items()
        ]
        if not all(counter for counter, _ in consumed):
            pool.fault = "has a device that consumes an unknown counter"
        consumes = tuple((counter, amount) for counter, amount in consumed if counter and amount)
        device, size = sys.intern(f"{id}/{body['name']}"), _size(body)
        capacities = {
            each.name: counters.named(f"{device}:{each.name}", each.value)
            for each in (size.capacities if size.allows_multiple else ())
        }
        taints = msgspec.convert(body.get("taints") or (), tuple[Taint, ...])
        users = counters.named(device, SHARES)
        pool.devices.append(
            Device(device, body, place, size, taints, users, capacities, consumes, is_local)
        )
    if len({each.id for each in pool.devices}) < len(pool.devices):
        pool.fault = "has two devices of one name"
    if len({each["name"] for each in counter_sets}) < len(counter_sets):
        pool.fault = "has two counter sets of one name"
    if len(specs) != specs[0]["pool"].get("resourceSliceCount", 1):
        pool.fault = "is incomplete"
    return pool


def _attribute(body: Object) -> Attribute:
    type, value = next(iter(body.items()), ("", None))
    return Attribute(type, tuple(value) if isinstance(value, list) else value)


def _size(body: Object) -> Size:
    text = msgspec.json.encode(body.get("capacity") or {}, order="sorted")
    return _read_size(text, allows_multiple=bool(body.get("allowMultipleAllocations")))


@lru_cache(maxsize=256)
def _read_size(text: bytes, *, allows_multiple: bool) -> Size:
    capacities = []
    for name, body in msgspec.json.decode(text).items():
        policy = body.get("requestPolicy") or {}
        valid = {key: thousandths(n) for key, n in (policy.get("validRange") or {}).items()}
        capacities.append(
            Capacity(
                name,
                max(thousandths(body["value"]), 0),
                thousandths(policy["default"]) if "default" in policy else None,
                tuple(map(thousandths, policy.get("validValues") or ())),
                valid.get("min", 0),
                valid.get("step", 0),
                valid.get("max"),
            )
        )
    return Size(allows_multiple, tuple(capacities))
