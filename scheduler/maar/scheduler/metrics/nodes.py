"""Gauges of the nodes on which jobs fail."""

from maar.kube.metrics import Family, Page
from maar.scheduler.cache.cache import Cache

_SUSPECT = Family(
    "maar_node_suspect",
    "1 for a node that is used last, because jobs fail there and do well elsewhere.",
    ("node", "scope"),
)


def collect_nodes(page: Page, cache: Cache) -> None:
    for node, history in cache.node_failures.by_node.items():
        if history.suspicions:
            scope = "namespace" if history.suspicions[0].namespace else "cluster"
            page.add(_SUSPECT, 1, node, scope)
