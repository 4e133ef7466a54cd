"""Where a pod's volumes allow it to run."""

from collections.abc import Iterator

from maar.api.arguments import PredicatesArguments
from maar.scheduler.cluster.state import Cluster
from maar.scheduler.plugins.volumes.rules import VolumeRules
from maar.scheduler.plugins.volumes.storage import Storage


def volume_rules(cluster: Cluster, arguments: PredicatesArguments) -> Iterator[object]:
    yield VolumeRules(cluster.tracker(Storage), arguments)
