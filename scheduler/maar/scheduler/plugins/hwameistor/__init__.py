"""HwameiStor's local volumes."""

from collections.abc import Iterator

from maar.api.arguments import Arguments
from maar.scheduler.cluster.state import Cluster


def hwameistor(cluster: Cluster, arguments: Arguments) -> Iterator[object]:
    yield from ()
