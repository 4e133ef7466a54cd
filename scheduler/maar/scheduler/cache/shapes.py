"""Shapes: what pods have in common when one answer about nodes serves them all."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from operator import itemgetter
from typing import NamedTuple, Protocol
from weakref import WeakValueDictionary

import msgspec
from msgspec.structs import astuple

from maar.api.quantity import PODS, Amounts, add_to
from maar.api.revocable import is_revocable
from maar.api.views import PodSpec, PodView
from maar.pods.node_features import needed_features
from maar.pods.requests import pod_requests
from maar.scheduler.cache.devices import DeviceManager, DeviceRequest

# Far above any real node, and low enough that a node's sum stays within an int64.
LARGEST_AMOUNT = 2**53
ANY_ADDRESS = "0.0.0.0"
_SERVICE_OWNERS = ("ReplicaSet", "StatefulSet", "DaemonSet")
_without_node = itemgetter(
    *(place for place, name in enumerate(PodSpec.__struct_fields__) if name != "node_name")
)


class HostPort(NamedTuple):
    number: int
    protocol: str
    address: str


@dataclass(frozen=True, eq=False)
class Shape:
    """Equal shapes are the same object."""

    requests: Amounts
    """Positive amounts, with the pod itself as one of `pods`, and the least for its devices."""
    spec: PodSpec
    """Of one such pod. Its node, priority, gates and volumes are not the others'."""
    node_terms: bytes
    """Equal for shapes that the same nodes suit equally well, apart from the pods on them."""
    peer_terms: bytes
    """Its pod affinity, anti-affinity and spread as a JSON array. Empty when it has none."""
    host_ports: tuple[HostPort, ...]
    is_service: bool = False
    """Its pods are replicas that are not expected to end."""
    pool: "Shape | None" = None
    """One shape stands for all that have its rules about nodes and ask for the same resources."""
    devices: tuple[DeviceRequest, ...] = ()
    shared: Mapping[str, Amounts] = field(default_factory=dict)
    """Of its devices. See `DeviceRequest`."""
    plain: "Shape | None" = None
    """If it has devices: the shape that its spec alone makes."""
    is_revocable: bool = False
    """Its pods may use the nodes of a revocable zone."""

    @cached_property
    def extended_resources(self) -> tuple[str, ...]:
        return tuple(name for name in self.requests if "/" in name)

    @cached_property
    def without_devices(self) -> Amounts:
        return _without(self.plain or self, self.devices)


class Known(Protocol):
    """A pod whose shape has been found."""

    view: PodView
    shape: Shape


class Shapes:
    def __init__(self) -> None:
        self.device_managers: Sequence[DeviceManager] = ()
        self._known: WeakValueDictionary[tuple[object, ...], Shape] = WeakValueDictionary()

    def of(self, pod: PodView, *, is_placed: bool = False, like: Known | None = None) -> Shape:
        plain = self.plain(pod, like)
        asked = [each.request(pod, plain, is_placed=is_placed) for each in self.device_managers]
        devices = tuple(filter(None, asked))
        return self._with_devices(plain, devices) if devices else plain

    def plain(self, pod: PodView, like: Known | None) -> Shape:
        """Without devices. `like` mostly has the same: it is a sibling, or the pod as it was."""
        if like and _asks_the_same(like.view, pod):
            return like.shape.plain or like.shape
        return self._plain(pod)

    def _with_devices(self, plain: Shape, devices: tuple[DeviceRequest, ...]) -> Shape:
        requests, shared = _without(plain, devices), dict[str, Amounts]()
        for each in devices:
            add_to(requests, each.charge)
            shared.update(each.shared)
        requests = {name: min(amount, LARGEST_AMOUNT) for name, amount in requests.items()}
        key = plain, *devices, repr((requests, shared))
        if (shape := self._known.get(key)) is None:
            node_terms = b"".join(each.node_terms for each in devices)
            pool = self._known.setdefault(
                (plain.pool, node_terms, *sorted(requests)),
                replace(plain.pool or plain, requests=dict.fromkeys(requests, 1), devices=devices),
            )
            shape = self._known[key] = replace(
                plain,
                requests=requests,
                node_terms=plain.node_terms + node_terms,
                pool=pool,
                devices=devices,
                shared=shared,
                plain=plain,
            )
        return shape

    def _plain(self, pod: PodView) -> Shape:
        spec, status = pod.spec, pod.status
        containers = spec.init_containers + spec.containers
        affinity = spec.affinity or {}
        revocable = is_revocable(pod.metadata.annotations)
        rules = msgspec.json.encode(
            (
                spec.node_selector,
                affinity.get("nodeAffinity"),
                spec.tolerations,
                sorted(needed_features(spec)),
                revocable,
            )
        )
        node_terms = rules + msgspec.json.encode([container.image for container in containers])
        peers = (
            affinity.get("podAffinity"),
            affinity.get("podAntiAffinity"),
            spec.topology_spread_constraints,
        )
        peer_terms = msgspec.json.encode(peers) if any(peers) else b""
        actual = pod_requests(spec, status) if _has_started(pod) else None
        if any(each.command_digest for each in containers):
            containers = tuple(msgspec.structs.replace(c, command_digest="") for c in containers)
        size = (containers, len(spec.containers), spec.resources, spec.overhead, actual)
        is_service = (
            owner := pod.metadata.controller
        ) is not None and owner.kind in _SERVICE_OWNERS
        key = (node_terms, peer_terms, msgspec.json.encode((size, is_service)))
        shape = self._known.get(key)
        if shape is None:
            requests = pod_requests(spec) if actual is None else actual
            bounded = {name: min(amount, LARGEST_AMOUNT) for name, amount in requests.items()}
            names = sorted(bounded)
            pool = self._known.setdefault(
                (rules, *map(str.encode, names)),
                Shape(
                    dict.fromkeys([*names, PODS], 1),
                    spec,
                    node_terms,
                    b"",
                    (),
                    is_revocable=revocable,
                ),
            )
            shape = self._known[key] = Shape(
                bounded | {PODS: 1},
                spec,
                node_terms,
                peer_terms,
                _host_ports(spec),
                is_service,
                pool,
                is_revocable=revocable,
            )
        return shape


def _asks_the_same(old: PodView, new: PodView) -> bool:
    """True only if `Shapes._plain` reads the same of both."""
    return old is new or (
        _without_node(astuple(old.spec)) == _without_node(astuple(new.spec))
        and not (_has_started(old) or _has_started(new))
        and old.metadata.owner_references == new.metadata.owner_references
        and is_revocable(old.metadata.annotations) == is_revocable(new.metadata.annotations)
    )


def _has_started(pod: PodView) -> bool:
    """Only such a pod can be in the middle of a resize."""
    return bool(pod.status.container_statuses or pod.status.resources)


def _without(plain: Shape, devices: Sequence[DeviceRequest]) -> Amounts:
    asked = plain.requests.items()
    return {name: n for name, n in asked if not any(name in each.replaces for each in devices)}


def _host_ports(spec: PodSpec) -> tuple[HostPort, ...]:
    sidecars = (each for each in spec.init_containers if each.restart_policy == "Always")
    ports = {
        HostPort(port.host_port, port.protocol or "TCP", port.host_ip or ANY_ADDRESS)
        for container in (*sidecars, *spec.containers)
        for port in container.ports
        if port.host_port > 0
    }
    return tuple(sorted(ports))
