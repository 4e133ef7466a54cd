"""Whether a gang waits although enough is free, because it is free in pieces."""

from collections.abc import Iterator

import numpy as np

from maar.api.quantity import PODS, format_amount
from maar.explain.findings import Findings
from maar.explain.report import Fragmentation
from maar.scheduler.cache.diagnosis import Reason


def fragmentation_of(findings: Findings) -> Fragmentation | None:
    """Of a device before that of CPU or memory. What is held for other gangs is not free."""
    is_for_nodes = findings.diagnosis.reason in (Reason.NODES, Reason.MAXIMUM, Reason.PROVISIONING)
    return next(_found(findings), None) if is_for_nodes else None


def _found(findings: Findings) -> Iterator[Fragmentation]:
    for pod_set in findings.pod_sets:
        suitable, requests = findings.suitable(pod_set[0]), pod_set[0].shape.requests
        for name in sorted(requests.keys() - {PODS}, key=lambda each: ("/" not in each, each)):
            pieces = np.maximum(findings.cache.nodes.free(name), 0)[suitable].tolist()
            size, free = requests[name], sum(pieces)
            fitting = sum(each // size for each in pieces)
            if fitting < len(pod_set) <= free // size:
                yield Fragmentation(
                    resource=name,
                    free=format_amount(name, free),
                    nodes=sum(map(bool, pieces)),
                    largest=format_amount(name, max(pieces)),
                    per_pod=format_amount(name, size),
                    wanted=len(pod_set),
                    fitting=fitting,
                )
