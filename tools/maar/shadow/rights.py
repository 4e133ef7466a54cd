"""What is read, and the ClusterRole that allows just that."""

from collections import defaultdict

from maar.api import kinds
from maar.api.kinds import Object
from maar.api.schedulerconfig import CONFIG_NAME
from maar.operator.podgroup.adapters.registry import BY_KIND
from maar.scheduler.plugins.hwameistor import HWAMEISTOR_CRD
from maar.snapshot.snapshot import KINDS

WATCHED = (*BY_KIND, *KINDS, *kinds.WORKFLOWS)
"""Each kind before those that refer to it, and its newest version first."""
ONLY_NAMED = {kinds.CRD: HWAMEISTOR_CRD}
VOLCANOS_CONFIG = "volcano-system/volcano-scheduler-configmap"


def cluster_role() -> Object:
    by_group: defaultdict[str, set[str]] = defaultdict(set)
    for kind in set(WATCHED) - ONLY_NAMED.keys():
        by_group[kind.group].add(kind.plural)
    rules: list[Object] = [
        {"apiGroups": [group], "resources": sorted(plurals), "verbs": ["list", "watch"]}
        for group, plurals in sorted(by_group.items())
    ]
    named = [(kind, name, ["list", "watch"]) for kind, name in ONLY_NAMED.items()]
    named.append((kinds.CONFIG_MAP, kinds.split_key(VOLCANOS_CONFIG)[1], ["get"]))
    named.append((kinds.SCHEDULER_CONFIG, CONFIG_NAME, ["get"]))
    rules += (
        {"apiGroups": [kind.group], "resources": [kind.plural], "resourceNames": [name]}
        | {"verbs": verbs}
        for kind, name, verbs in named
    )
    return {
        "apiVersion": "rbac.authorization.k8s.io/v1",
        "kind": "ClusterRole",
        "metadata": {"name": "maar-shadow"},
        "rules": rules,
    }
