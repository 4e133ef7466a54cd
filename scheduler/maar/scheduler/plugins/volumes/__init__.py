"""Where a pod's volumes allow it to run."""

from collections.abc import Iterator

from maar.api.arguments import PredicatesArguments
from maar.scheduler.cluster.state import Cluster


def volume_rules(cluster: Cluster, arguments: PredicatesArguments) -> Iterator[object]:
    yield from ()
