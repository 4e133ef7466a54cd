"""Which adapter's gang a pod is in."""

import hashlib
import re
from functools import lru_cache
from typing import Any, NamedTuple

from maar.api.kinds import object_key
from maar.api.views import PodView
from maar.operator.podgroup.adapters.base import Adapter, Reference
from maar.operator.podgroup.adapters.coscheduling import Coscheduling
from maar.operator.podgroup.adapters.jobset import JobSets
from maar.operator.podgroup.adapters.lws import LeaderWorkerSets
from maar.operator.podgroup.adapters.native import NativePodGroup, NativeWorkload

ADAPTERS: tuple[Adapter[Any], ...] = (
    NativePodGroup(),
    NativeWorkload(),
    Coscheduling(),
    JobSets(),
    LeaderWorkerSets(),
)
"""The first that knows a pod has it: a group that somebody chose comes before an owner."""

BY_KIND = {kind: adapter for adapter in ADAPTERS for kind in adapter.kinds}

_GROUP_NAME = re.compile(f"({'|'.join(each.prefix for each in ADAPTERS)})-.*-[0-9a-f]{{10}}")
_NOT_OF_A_NAME = re.compile(r"[^a-z0-9]+")


class Membership(NamedTuple):
    adapter: Adapter[Any]
    namespace: str
    reference: Reference

    @property
    def source_key(self) -> str:
        return object_key(self.namespace, self.reference.name)

    @property
    def group_name(self) -> str:
        """It follows from the pod alone, since the source may not exist yet."""
        return _group_name(self.adapter.prefix, self.reference)

    @property
    def group_key(self) -> str:
        return object_key(self.namespace, self.group_name)


@lru_cache(maxsize=4096)
def _group_name(prefix: str, reference: Reference) -> str:
    name, instance = reference
    digest = hashlib.sha256("\0".join((name, *instance)).encode()).hexdigest()[:10]
    readable = _NOT_OF_A_NAME.sub("-", "-".join((name, *instance[:1])).lower())
    return f"{prefix}-{readable[:38]}-{digest}"


def is_group_name(name: str) -> bool:
    return _GROUP_NAME.fullmatch(name) is not None


def membership_of(pod: PodView) -> Membership | None:
    """Whether or not the pod names a Volcano PodGroup."""
    for adapter in ADAPTERS:
        if reference := adapter.reference(pod):
            return Membership(adapter, pod.metadata.namespace, reference)
    return None
