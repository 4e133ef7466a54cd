"""The changes to nodes and storage that an administrator can make."""

import shlex
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from maar.api import cards, kinds
from maar.api.kinds import Object, object_key
from maar.api.quantity import format_amount
from maar.explain.changes import Change, Patch, Remedy, Rewrite, fixed
from maar.explain.domains import Confined
from maar.explain.findings import Findings
from maar.explain.report import Advice
from maar.scheduler.cache.arrays import Ints
from maar.scheduler.cache.inventory import Columns
from maar.scheduler.cache.nodes import Node
from maar.scheduler.cache.pods import Pod
from maar.scheduler.devices.claims.charges import CLASS_KEY
from maar.scheduler.devices.claims.manager import Claims
from maar.scheduler.placement.shortfall import counted
from maar.snapshot.snapshot import Snapshot

_MOST_NEW_NODES = 1024
_MOST_NAMES = 3
_MOST_CLAIMS = 4
_CORDON = "node.kubernetes.io/unschedulable"
_HOSTNAME = "kubernetes.io/hostname"


class NodeRemedies:
    def __init__(
        self, findings: Findings, snapshot: Snapshot, confined: Sequence[Confined] = ()
    ) -> None:
        self._findings = findings
        self._snapshot = snapshot
        self._nodes = findings.cache.nodes
        # No other node can join a node's own domain.
        self._confined = [each for each in confined if each.tier.label != _HOSTNAME]

    def __iter__(self) -> Iterator[Remedy]:
        findings, nodes = self._findings, self._nodes
        yield from map(fixed, self._claims())
        pods: list[Pod | None] = [pod_set[0] for pod_set in findings.pod_sets]
        pods = pods or [None]
        if cordoned := self._best_first(pods[0], nodes.cordoned, nodes.used):
            yield Remedy(range(1, len(cordoned) + 1), partial(self._uncordon, cordoned))
        gangs = findings.cache.gangs.values()
        # Gangs that are ahead take new nodes first.
        waiting = sum(max(len(gang.waiting), gang.missing) for gang in gangs)
        counts = range(1, min(max(2 * waiting, 16), _MOST_NEW_NODES) + 1)
        among, where = nodes.present, ""
        if self._confined:
            narrowest = self._confined[-1]
            among = among & narrowest.tier.mask(narrowest.nearest)
            where = f' to {narrowest.tier.name} "{narrowest.name_of(narrowest.nearest)}"'
        models = (self._best_first(pod, among, Columns(nodes.size))[:1] for pod in pods)
        for model in dict.fromkeys(node for best in models for node in best):
            change = partial(self._more_nodes, model, where, self._hypernode_of(model))
            yield Remedy(counts, change, partial(self._copies_in_use, model))

    def _hypernode_of(self, node: Node) -> str:
        if self._snapshot.policy.topology_labels:
            return ""
        tiers = self._findings.cache.network.tiers.values()
        own = (tier.paths[code][-1] for tier in tiers if (code := tier.codes[node.index]) >= 0)
        return next(own, "")

    def _copies_in_use(self, model: Node) -> float:
        """By totals alone: how many the pods on them would fill, with those that are to come."""
        nodes, root = self._nodes, self._findings.cache.queues.root
        copies = [n.index for name, n in nodes.by_name.items() if name.startswith(f"{model.name}+")]
        counts = [1.0]
        for name in self._findings.need:
            daemons = filter(_is_daemon, model.pods.values())
            own = sum(pod.shape.requests.get(name, 0) for pod in daemons)
            taken = nodes.used[name][copies].sum(dtype=np.float64) - own * len(copies)
            if (room := int(nodes.allocatable[name][model.index]) - own) > 0:
                counts.append((taken + self._findings.promised(root, name)) / room)
        return max(counts)

    def _best_first(self, pod: Pod | None, among: np.ndarray, used: Columns) -> list[Node]:
        """Large enough for the pod, against the fewest of its rules, and with the most room."""
        nodes, findings = self._nodes, self._findings
        requests = pod.shape.requests if pod else findings.need
        room = [(nodes.allocatable[name] - used[name]) / n for name, n in requests.items()]
        slots = np.minimum.reduce(room) if room else np.zeros(nodes.size)
        faults: Ints = np.zeros(nodes.size, np.int64)
        for verdict in findings.lasting_verdicts(pod) if pod else ():
            faults += ~verdict.allowed & ~(nodes.cordoned & _is_cordon(verdict.cause))
        order = np.lexsort((nodes.name_ranks, -slots, faults, slots < 1))
        return [nodes.by_index[index] for index in order[among[order]].tolist()]

    def _uncordoned(self, node: Node) -> Object:
        taints = self._snapshot.of(kinds.NODE)[node.name].get("spec", {}).get("taints") or ()
        return {"unschedulable": None, "taints": [t for t in taints if t["key"] != _CORDON]}

    def _uncordon(self, cordoned: list[Node], count: int) -> Change:
        chosen = cordoned[:count]
        names = [node.name for node in chosen]
        listed = ", ".join(names) if count <= _MOST_NAMES else counted(count, "node")
        command = shlex.join(["kubectl", "uncordon", *names])
        patches = [Patch(kinds.NODE, n.name, {"spec": self._uncordoned(n)}) for n in chosen]
        return Change(Advice("uncordon", f"uncordon {listed}", (command,)), patches)

    def _more_nodes(self, model: Node, where: str, hypernode: str, count: int) -> Change:
        """Each comes with the model's labels, taints and devices, and with its DaemonSets' pods."""
        body, patches = self._snapshot.of(kinds.NODE)[model.name], []
        status = {"allocatable": body.get("status", {}).get("allocatable", {})}
        pods = self._snapshot.of(kinds.POD)
        daemons = [pods[key] for key, pod in model.pods.items() if _is_daemon(pod)]
        labels = body["metadata"].get("labels") or {}
        given = body["metadata"].get("annotations") or {}
        annotations = {key: text for key, text in given.items() if key == cards.REGISTER}
        published = self._snapshot.of(kinds.RESOURCE_SLICE).values()
        slices = [each for each in published if each["spec"].get("nodeName") == model.name]
        # No real name has a plus sign. The last one keeps patterns such as "[0-4]$" from matching.
        names = [f"{model.name}+{index}+" for index in range(count)]
        for index, name in enumerate(names):
            node = {
                "metadata": {
                    "name": name,
                    "labels": labels | {_HOSTNAME: name},
                    "annotations": annotations,
                },
                "status": status,
            }
            patches.append(Patch(kinds.NODE, name, node | {"spec": self._uncordoned(model)}))
            patches += (_slice_for(name, each) for each in slices)
            for daemon in daemons:
                metadata = daemon["metadata"] | {"name": f"{daemon['metadata']['name']}+{index}"}
                pod = {"metadata": metadata, "spec": daemon["spec"] | {"nodeName": name}}
                patches.append(Patch(kinds.POD, kinds.key_of(pod), pod))
        sizes = ", ".join(
            f"{format_amount(name, self._offered(model, name))} {name}"
            for name in sorted(self._findings.need.keys() - {"pods"})
        )
        summary = f'add {counted(count, "node")} like "{model.name}"'
        summary += f" ({sizes})" if sizes else ""
        summary += where
        joining = Rewrite(kinds.HYPER_NODE, hypernode, partial(_add_members, names))
        if hypernode and where:
            summary += f', selected by HyperNode "{hypernode}"'
        for group in self._findings.framework.node_groups.all():
            if labels.get(group.label) == group.name and count > group.headroom:
                summary += f', past the maximum of {group.max_size} for node group "{group.name}"'
        return Change(Advice("nodes", summary), patches, rewrite=joining if hypernode else None)

    def _offered(self, node: Node, resource: str) -> int:
        """For quotas, a device that can be shared counts many times."""
        table, name = self._findings.cache.tracker(Claims).catalog.table, resource[len(CLASS_KEY) :]
        if resource.startswith(CLASS_KEY) and name in table.classes:
            return int(table.per_node(table.in_class(name).passed)[node.index])
        return int(self._nodes.allocatable[resource][node.index])

    def _claims(self) -> Iterator[Change]:
        gang = self._findings.gang
        names = {
            source["claimName"]
            for pod in gang.waiting.values()
            for volume in pod.view.spec.volumes
            if (source := volume.get("persistentVolumeClaim"))
        }
        claims = self._snapshot.of(kinds.VOLUME_CLAIM)
        keys = [object_key(gang.namespace, name) for name in sorted(names)]
        unbound = [key for key in keys if not claims.get(key, {}).get("spec", {}).get("volumeName")]
        for key in unbound[:_MOST_CLAIMS]:
            yield _bound_claim(key, exists=key in claims)


def _add_members(names: list[str], hypernode: Object) -> None:
    members = [{"type": "Node", "selector": {"exactMatch": {"name": name}}} for name in names]
    hypernode["spec"]["members"] += members


def _slice_for(node: str, model: Object) -> Patch:
    name, spec = f"{model['metadata']['name']}+{node}", model["spec"]
    pool = spec["pool"] | {"name": f"{spec['pool']['name']}+{node}"}
    body = {"metadata": {"name": name}, "spec": spec | {"nodeName": node, "pool": pool}}
    return Patch(kinds.RESOURCE_SLICE, name, body)


def _bound_claim(key: str, *, exists: bool) -> Change:
    namespace, name = kinds.split_key(key)
    volume, size, modes = f"{name}+volume", {"storage": "1Gi"}, {"accessModes": ["ReadWriteMany"]}
    metadata = {"namespace": namespace, "name": name, "uid": volume}
    claim = {
        "metadata": metadata | {"annotations": {"pv.kubernetes.io/bind-completed": "yes"}},
        "spec": {"volumeName": volume, "resources": {"requests": size}} | ({} if exists else modes),
    }
    stored = {"metadata": {"name": volume}, "spec": {"capacity": size, **modes}}
    patches = [Patch(kinds.VOLUME, volume, stored), Patch(kinds.VOLUME_CLAIM, key, claim)]
    action = f'get claim "{name}"' if exists else f'create claim "{name}",'
    return Change(Advice("claim", f"{action} bound to a volume that any node can mount"), patches)


def _is_cordon(reason: str) -> bool:
    return reason == "cordoned" or reason.endswith(_CORDON)


def _is_daemon(pod: Pod) -> bool:
    owner = pod.view.metadata.controller
    return owner is not None and owner.kind == kinds.DAEMON_SET.name
