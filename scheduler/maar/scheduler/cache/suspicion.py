"""Which of the failures on one node are kept, and when they make it suspect."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple, Self

from maar.api.kinds import object_key, split_key
from maar.api.node_failure_history import MOST_FAILURES, NodeFailure, Suspicion
from maar.api.times import format_time, parse_time

EVERYBODY = ""
LEAST_OF_ONE_NAMESPACE = 3
# So many must be left without the namespace that has most, so that no tenant decides for others.
_LEAST_OF_THE_OTHERS = 2
_MOST_OF_ONE_NAMESPACE = 4


class Failure(NamedTuple):
    """See `NodeFailure`."""

    at: int
    namespace: str
    gang: str
    images: str
    seconds: int = 0
    rejected: bool = False
    succeeded_elsewhere: bool = False

    @classmethod
    def of(cls, stored: NodeFailure) -> Self:
        return cls(
            int(parse_time(stored.time)),
            stored.namespace,
            object_key(stored.namespace, stored.pod_group),
            stored.images,
            stored.seconds,
            stored.rejected,
            stored.succeeded_elsewhere,
        )

    @property
    def stored(self) -> NodeFailure:
        return NodeFailure(
            namespace=self.namespace,
            pod_group=split_key(self.gang)[1][:253],
            images=self.images,
            time=format_time(self.at),
            seconds=self.seconds,
            rejected=self.rejected,
            succeeded_elsewhere=self.succeeded_elsewhere,
        )


def with_failure(failures: Sequence[Failure], new: Failure) -> list[Failure]:
    """A gang counts once, and a namespace that has its share displaces only its own."""
    if any(each.gang == new.gang and each.succeeded_elsewhere for each in failures):
        new = new._replace(succeeded_elsewhere=True)
    kept = [each for each in failures if each.gang != new.gang]
    own = [each for each in kept if each.namespace == new.namespace]
    is_full = len(kept) >= MOST_FAILURES
    if len(own) >= _MOST_OF_ONE_NAMESPACE or is_full:
        kept.remove(min(own or kept, key=lambda each: (each.succeeded_elsewhere, each.at)))
    return [*kept, new]


def suspicions(failures: Sequence[Failure], timeout_seconds: float) -> list[Suspicion]:
    """That of everybody comes first. A namespace is listed only if its own lasts longer."""
    counted = sorted((each for each in failures if each.succeeded_elsewhere), reverse=True)
    counts, since = Counter[str](), dict[str, int]()
    for each in counted:
        counts[each.namespace] += 1
        if counts.total() - max(counts.values()) >= _LEAST_OF_THE_OTHERS:
            since[EVERYBODY] = each.at
            break
        if counts[each.namespace] == LEAST_OF_ONE_NAMESPACE:
            since[each.namespace] = each.at
    return [
        Suspicion(
            namespace=namespace,
            until=format_time(math.ceil(at + timeout_seconds)),
            message=_story(
                namespace, [f for f in counted if namespace in (EVERYBODY, f.namespace)]
            ),
        )
        for namespace, at in sorted(since.items())
    ]


def describe(node: str, suspicion: Suspicion) -> str:
    who = "That namespace uses it" if suspicion.namespace else "It is used"
    return f'Node "{node}" is suspect: {suspicion.message}. {who} last until {suspicion.until}'


def _story(namespace: str, failures: Sequence[Failure]) -> str:
    count = len({each.namespace for each in failures})
    whose = f'namespace "{namespace}"' if namespace else f"{count} namespaces"
    rejected = sum(each.rejected for each in failures)
    how = f" (its kubelet rejected {rejected})" if rejected else ""
    return f"{len(failures)} jobs of {whose} failed there{how} and did well elsewhere"
