"""Dynamic Resource Allocation: the devices that pods get through ResourceClaims."""

from dataclasses import replace

from maar.api import kinds
from maar.scheduler.cache.events import EventType
from maar.scheduler.cache.references import Watch

TAINT_RULES = (
    kinds.DEVICE_TAINT_RULE,
    *(
        replace(kinds.DEVICE_TAINT_RULE, api_version=f"{kinds.DEVICE_TAINT_RULE.group}/{version}")
        for version in ("v1beta2", "v1alpha3")
    ),
)
"""Before Kubernetes 1.37, a cluster that has turned them on serves only an earlier version."""

_KINDS = (kinds.DEVICE_CLASS, kinds.RESOURCE_SLICE, kinds.RESOURCE_CLAIM_TEMPLATE)
WATCHES = dict.fromkeys((*_KINDS, kinds.RESOURCE_CLAIM, *TAINT_RULES), Watch(EventType.NONE))
"""The manager raises the events, once it knows what a change means."""
