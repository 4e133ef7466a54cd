"""A World in which pods fail on some nodes, and the statuses with which they do."""

from maar.api import keys, kinds
from maar.api.times import format_time
from tests.support import objects
from tests.support.world import World

REJECTED = {
    "phase": "Failed",
    "reason": "UnexpectedAdmissionError",
    "message": "Pod was rejected: Allocate failed",
}


def failed(at, exit_code=1, reason="Error"):
    ended = {"exitCode": exit_code, "reason": reason, "finishedAt": format_time(at)}
    state = {"name": "main", "state": {"terminated": ended}}
    return {"phase": "Failed", "containerStatuses": [state]}


def bad_node(name, how="Error", **options):
    body = objects.node(name, **options)
    body["metadata"].setdefault("annotations", {})[keys.SIMULATED_FAILURE] = how
    return body


def replace_pod(world, key):
    old = world.pods[key]
    world.delete(kinds.POD, key)
    metadata = {k: v for k, v in old["metadata"].items() if k not in ("uid", "creationTimestamp")}
    spec = {k: v for k, v in old["spec"].items() if k != "nodeName"}
    world.put(kinds.POD, {"metadata": metadata, "spec": spec})


class FailingWorld(World):
    """Its nodes are n0, n1 and so on, and an idle cluster's first choice is n0."""

    def __init__(self, count=4, **options):
        super().__init__(*(objects.node(f"n{i}", cpu=4) for i in range(count)), **options)

    def fail_once(self, key, status=None, *, retry="Succeeded", node="n0"):
        """A gang of one pod fails on the node. Its retry, if any, ends so on the last node."""
        self.gang(key, nodeName=node)
        self.advance(1)
        self.report(f"{key}-0", status or failed(self.now))
        self.advance(1)
        if retry:
            last = max(self.cache.nodes.by_name)
            self.pod(f"{key}-1", group=kinds.split_key(key)[1], nodeName=last, cpu=1)
            self.settle()
            self.end(f"{key}-1", retry)
            self.settle()
        self.remove(key)
        self.settle()

    def make_suspect(self, node="n0"):
        for namespace in "abc":
            self.fail_once(f"{namespace}/on-{node}", node=node)

    def first_choice(self, namespace="probe"):
        """Where a new gang goes."""
        self.gang(f"{namespace}/probe")
        (node,) = self.running(f"{namespace}/probe")
        self.remove(f"{namespace}/probe")
        self.settle()
        return node

    def blamed(self):
        self.settle()
        histories = self.cache.node_failures.by_node.items()
        return {node: len(each.failures) for node, each in histories if each.failures}

    def suspect(self):
        self.settle()
        histories = self.cache.node_failures.by_node.items()
        return {node: [s.namespace for s in h.suspicions] for node, h in histories if h.suspicions}
