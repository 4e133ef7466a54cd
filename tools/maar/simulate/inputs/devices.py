"""The shapes of DRA's kinds, for checking written manifests. They gain fields with each release."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from maar.api import kinds
from maar.api.kinds import Kind
from maar.api.quantity import Quantity, parse_quantity
from maar.api.views import Taint, Toleration
from maar.scheduler.devices.claims import TAINT_RULES
from maar.simulate.inputs.schemas import NodeTerms


class _Shape(Struct, rename="camel"):
    pass


def _check(*amounts: Quantity | None) -> None:
    for each in amounts:
        parse_quantity(0 if each is None else each)


class _Cel(_Shape):
    expression: str


class _Selector(_Shape):
    cel: _Cel


class _Config(_Shape):
    requests: tuple[str, ...] = ()


class _ClassSpec(_Shape):
    selectors: tuple[_Selector, ...] = ()
    config: tuple[_Config, ...] = ()
    extended_resource_name: str = ""


class _Class(_Shape):
    spec: _ClassSpec


class _Counter(_Shape):
    value: Quantity

    def __post_init__(self) -> None:
        _check(self.value)


class _Policy(_Shape):
    default: Quantity | None = None
    valid_values: tuple[Quantity, ...] = ()
    valid_range: dict[Literal["min", "max", "step"], Quantity] = {}

    def __post_init__(self) -> None:
        _check(self.default, *self.valid_values, *self.valid_range.values())


class _Capacity(_Counter):
    request_policy: _Policy | None = None


class _CounterSet(_Shape):
    name: str
    counters: dict[str, _Counter] = {}


class _Consumption(_Shape):
    counter_set: str
    counters: dict[str, _Counter] = {}


class _Placed(_Shape, kw_only=True):
    node_name: str = ""
    node_selector: NodeTerms | None = None
    all_nodes: bool = False


class _Device(_Placed):
    name: str
    attributes: dict[str, dict[str, str | int | bool | list[str | int | bool]]] = {}
    capacity: dict[str, _Capacity] = {}
    consumes_counters: tuple[_Consumption, ...] = ()
    taints: tuple[Taint, ...] = ()
    allow_multiple_allocations: bool = False


class _Pool(_Shape):
    name: str
    generation: int = 0
    resource_slice_count: int = 1


class _SliceSpec(_Placed):
    driver: str
    pool: _Pool
    per_device_node_selection: bool = False
    devices: tuple[_Device, ...] = ()
    shared_counters: tuple[_CounterSet, ...] = ()

    def __post_init__(self) -> None:
        places = self.node_name, self.node_selector, self.all_nodes, self.per_device_node_selection
        if sum(map(bool, places)) != 1:
            raise ValueError("set one of nodeName, nodeSelector, allNodes, perDeviceNodeSelection")


class _Slice(_Shape):
    spec: _SliceSpec


class _Amounts(_Shape):
    requests: dict[str, Quantity] = {}

    def __post_init__(self) -> None:
        _check(*self.requests.values())


class _Exact(_Shape):
    device_class_name: str
    name: str = ""
    selectors: tuple[_Selector, ...] = ()
    allocation_mode: str = ""
    count: Annotated[int, Meta(ge=0)] = 1
    admin_access: bool = False
    tolerations: tuple[Toleration, ...] = ()
    capacity: _Amounts | None = None


class _Request(_Shape):
    name: str
    exactly: _Exact | None = None
    first_available: tuple[_Exact, ...] = ()

    def __post_init__(self) -> None:
        if bool(self.exactly) == bool(self.first_available):
            raise ValueError("put its deviceClassName under one of exactly and firstAvailable")
        if not all(each.name for each in self.first_available):
            raise ValueError("give each entry of firstAvailable a name")


class _Constraint(_Shape):
    requests: tuple[str, ...] = ()
    match_attribute: str = ""
    distinct_attribute: str = ""


class _Devices(_Shape):
    requests: tuple[_Request, ...] = ()
    constraints: tuple[_Constraint, ...] = ()
    config: tuple[_Config, ...] = ()


class _ClaimSpec(_Shape):
    devices: _Devices


class _Result(_Shape):
    request: str
    driver: str
    pool: str
    device: str


class _Results(_Shape):
    results: tuple[_Result, ...] = ()


class _Allocation(_Shape):
    devices: _Results | None = None
    node_selector: NodeTerms | None = None


class _Consumer(_Shape):
    resource: str
    name: str
    uid: str


class _ClaimStatus(_Shape):
    allocation: _Allocation | None = None
    reserved_for: tuple[_Consumer, ...] = ()


class _Claim(_Shape):
    spec: _ClaimSpec
    status: _ClaimStatus | None = None


class _Template(_Shape):
    spec: _Claim


class _RuleSpec(_Shape):
    taint: Taint
    device_selector: dict[str, str | list[_Selector]] = {}


class _Rule(_Shape):
    spec: _RuleSpec


SHAPES: dict[Kind, type[Struct]] = {
    kinds.DEVICE_CLASS: _Class,
    kinds.RESOURCE_SLICE: _Slice,
    kinds.RESOURCE_CLAIM: _Claim,
    kinds.RESOURCE_CLAIM_TEMPLATE: _Template,
    **dict.fromkeys(TAINT_RULES, _Rule),
}
