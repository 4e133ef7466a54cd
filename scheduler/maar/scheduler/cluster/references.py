"""The kinds that are kept as plain objects, and whom a change to one may help."""

from maar.api import kinds
from maar.scheduler.cluster.waits import Change

REFERENCE_KINDS = {
    kinds.PRIORITY_CLASS: Change.NONE,
    kinds.DISRUPTION_BUDGET: Change.VICTIMS,
    kinds.RESOURCE_QUOTA: Change.QUEUES,
    kinds.NAMESPACE: Change.PEERS,
}
