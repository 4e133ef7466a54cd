"""HwameiStor's local volumes."""

from collections.abc import Iterator

from maar.api.argument_types import Arguments
from maar.scheduler.cluster.state import Cluster
from maar.scheduler.plugins.hwameistor.rules import HwameiStor


def hwameistor(cluster: Cluster, arguments: Arguments) -> Iterator[object]:
    yield HwameiStor(cluster)
