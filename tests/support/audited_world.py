"""A World that checks every placement and eviction as it is made."""

from maar.api import keys, kinds
from maar.api.quantity import add_to, amounts_of
from maar.pods.requests import pod_requests, template_spec
from maar.scheduler import decisions
from tests.support.world import World


def requests(pod):
    return pod_requests(template_spec(pod)) | {"pods": 1}


def takes_room(pod):
    phase = pod.get("status", {}).get("phase")
    return pod["spec"].get("nodeName") and phase not in ("Succeeded", "Failed")


def is_live(pod):
    return takes_room(pod) and "deletionTimestamp" not in pod["metadata"]


def works(pod):
    """A World's pods run from their bind, so one that is Pending on a node cannot start."""
    return bool(is_live(pod)) and pod.get("status", {}).get("phase") != "Pending"


def _has_succeeded(pod):
    status = pod.get("status", {})
    was_stopped = any(each["type"] == "DisruptionTarget" for each in status.get("conditions", ()))
    return status.get("phase") == "Succeeded" and not was_stopped


class AuditedWorld(World):
    """Checks each decision against the objects alone, never against the core's own tallies."""

    def __init__(self, settings):
        self.nodes, self.queues = {}, {}
        super().__init__(policy=settings)

    def put(self, kind, body):
        if kind is kinds.NODE:
            self.nodes[body["metadata"]["name"]] = amounts_of(body["status"]["allocatable"])
        elif kind is kinds.QUEUE:
            self.queues[body["metadata"]["name"]] = body["spec"]
        return super().put(kind, body)

    def path(self, pod):
        group = self.groups[f"default/{pod['metadata']['annotations'][keys.GROUP_NAME]}"]
        path = [group["spec"]["queue"]]
        while path[-1] != "root":
            path.append(self.queues[path[-1]].get("parent", "root"))
        return path

    def use(self, pods):
        by_place = {}
        for pod in pods:
            for place in (pod["spec"]["nodeName"], *self.path(pod)):
                add_to(by_place.setdefault(place, {}), requests(pod))
        return by_place

    def fits(self, incoming, present):
        """`incoming` are pods with their nodes."""
        use = self.use([*incoming, *present])
        for place, asked in self.use(incoming).items():
            caps = amounts_of(self.queues.get(place, {}).get("capability"))
            for name in asked:
                limit = self.nodes[place].get(name, 0) if place in self.nodes else caps.get(name)
                if limit is not None and use[place][name] > limit:
                    return False
        return True

    def counted(self, gang):
        pods = self.members(gang)
        return sum(map(works, pods)), sum(map(_has_succeeded, pods))

    def is_whole(self, gang):
        live, done = self.counted(gang)
        return not live or live + done >= self.groups[gang]["spec"]["minMember"]

    def apply(self, decision):
        placements = getattr(decision, "placements", ())
        incoming = [self.pods[pod.key] for pod, *_ in placements]
        incoming = [
            body | {"spec": body["spec"] | {"nodeName": node.name}}
            for body, (_, node, *_) in zip(incoming, placements, strict=True)
        ]
        if isinstance(decision, decisions.Placed):
            assert self.fits(incoming, list(filter(takes_room, self.pods.values())))
            super().apply(decision)
            assert self.is_whole(decision.gang.key)
        elif isinstance(decision, decisions.Evicted):
            going = {pod.key for pod in decision.victims}
            staying = [pod for key, pod in self.pods.items() if is_live(pod) and key not in going]
            assert self.fits(incoming, staying), "evicted in vain"
            minimum = self.groups[decision.gang.key]["spec"]["minMember"]
            assert sum(self.counted(decision.gang.key)) + len(incoming) >= minimum
            were_whole = {pod.gang.key for pod in decision.victims if self.is_whole(pod.gang.key)}
            super().apply(decision)
            assert all(map(self.is_whole, were_whole))
        else:
            super().apply(decision)
