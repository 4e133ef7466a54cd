"""The parts of Kubernetes' own kinds that a simulation reads, for checking written manifests."""

from typing import Literal

from msgspec import Struct

from maar.api.quantity import Quantity
from maar.api.views import Toleration


class _Shape(Struct, rename="camel"):
    pass


class _Strict(_Shape, forbid_unknown_fields=True):
    pass


class _Expression(_Strict):
    key: str
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"]
    values: tuple[str, ...] = ()


class _Selector(_Strict):
    match_labels: dict[str, str] = {}
    match_expressions: tuple[_Expression, ...] = ()


class _NodeTerm(_Strict):
    match_expressions: tuple[_Expression, ...] = ()
    match_fields: tuple[_Expression, ...] = ()


class NodeTerms(_Strict):
    node_selector_terms: tuple[_NodeTerm, ...]


class _NodePreference(_Strict):
    weight: int
    preference: _NodeTerm


class _NodeAffinity(_Strict):
    required_during_scheduling_ignored_during_execution: NodeTerms | None = None
    preferred_during_scheduling_ignored_during_execution: tuple[_NodePreference, ...] = ()


class _PodTerm(_Strict):
    topology_key: str
    label_selector: _Selector | None = None
    namespace_selector: _Selector | None = None
    namespaces: tuple[str, ...] = ()
    match_label_keys: tuple[str, ...] = ()
    mismatch_label_keys: tuple[str, ...] = ()


class _PodPreference(_Strict):
    weight: int
    pod_affinity_term: _PodTerm


class _PodAffinity(_Strict):
    required_during_scheduling_ignored_during_execution: tuple[_PodTerm, ...] = ()
    preferred_during_scheduling_ignored_during_execution: tuple[_PodPreference, ...] = ()


class _Affinity(_Strict):
    node_affinity: _NodeAffinity | None = None
    pod_affinity: _PodAffinity | None = None
    pod_anti_affinity: _PodAffinity | None = None


class _Spread(_Shape):
    max_skew: int
    topology_key: str
    when_unsatisfiable: Literal["DoNotSchedule", "ScheduleAnyway"]
    label_selector: _Selector | None = None
    min_domains: int = 1
    match_label_keys: tuple[str, ...] = ()


class _Claim(_Shape):
    claim_name: str


class _Volume(_Shape):
    name: str
    persistent_volume_claim: _Claim | None = None


class _DeviceClaim(_Strict):
    name: str
    resource_claim_name: str = ""
    resource_claim_template_name: str = ""

    def __post_init__(self) -> None:
        if bool(self.resource_claim_name) == bool(self.resource_claim_template_name):
            raise ValueError("set one of resourceClaimName and resourceClaimTemplateName")


class PodRules(_Shape):
    """The parts that PodSpec leaves out, or takes on trust from the API server."""

    affinity: _Affinity | None = None
    topology_spread_constraints: tuple[_Spread, ...] = ()
    volumes: tuple[_Volume, ...] = ()
    resource_claims: tuple[_DeviceClaim, ...] = ()
    termination_grace_period_seconds: int = 0
    runtime_class_name: str = ""


class PriorityClass(_Shape):
    value: int
    global_default: bool = False
    preemption_policy: str = ""


class _Scope(_Strict):
    scope_name: str
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist"]
    values: tuple[str, ...] = ()


class _ScopeSelector(_Strict):
    match_expressions: tuple[_Scope, ...] = ()


class Quota(_Shape):
    hard: dict[str, Quantity] = {}
    scopes: tuple[str, ...] = ()
    scope_selector: _ScopeSelector | None = None


class DisruptionBudget(_Shape):
    min_available: int | str = 0
    selector: _Selector | None = None


class _Limit(_Shape):
    type: str
    min: dict[str, Quantity] = {}
    max: dict[str, Quantity] = {}
    default: dict[str, Quantity] = {}
    default_request: dict[str, Quantity] = {}


class Limits(_Shape):
    limits: tuple[_Limit, ...] = ()


class _Overhead(_Shape):
    pod_fixed: dict[str, Quantity] = {}


class _Scheduling(_Shape):
    node_selector: dict[str, str] = {}
    tolerations: tuple[Toleration, ...] = ()


class RuntimeClass(_Shape):
    overhead: _Overhead | None = None
    scheduling: _Scheduling | None = None
