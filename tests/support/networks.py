"""Builders for HyperNodes and subgroups, and a World with racks in spines."""

from itertools import groupby

import yaml

from maar.api import kinds
from tests.support.objects import node
from tests.support.world import World, policy

TIERS = ("spine", "rack")
PART = "part"
SOFT = {"mode": "soft"}


def hard(tier):
    return {
        "mode": "hard",
        "highestTierName" if isinstance(tier, str) else "highestTierAllowed": tier,
    }


def hypernode(name, tier, *, nodes=(), children=(), members=(), tier_name=""):
    exact = [("Node", each) for each in nodes] + [("HyperNode", each) for each in children]
    named = [{"type": type, "selector": {"exactMatch": {"name": each}}} for type, each in exact]
    spec = {"tier": tier, "members": named + list(members)}
    return {
        "metadata": {"name": name},
        "spec": spec | ({"tierName": tier_name} if tier_name else {}),
    }


def discovery_settings(*labels):
    """The text of a volcano-controller.conf."""
    levels = [{"nodeLabel": each} for each in (*labels, "kubernetes.io/hostname")]
    config = {"networkTopologyTypes": {"gpu": levels}}
    source = {"source": "label", "enabled": True, "config": config}
    return yaml.safe_dump({"networkTopologyDiscovery": [source]})


def subgroups(size, minimum=0, topology=None, *, name="p", **fields):
    """One entry of a subGroupPolicy."""
    own = {"name": name, "subGroupSize": size, "minSubGroups": minimum, "matchLabelKeys": [PART]}
    return own | ({"networkTopology": topology} if topology else {}) | fields


class RackWorld(World):
    """`a1=3` is a rack of three nodes in the spine `a`. A node takes one pod, unless told."""

    def __init__(self, actions=None, *, cpu=1, by_hypernodes=False, allocate=None, **racks):
        tiers = () if by_hypernodes else TIERS
        super().__init__(policy=policy(actions, tiers=tiers, allocate=allocate))
        for rack, size in racks.items():
            names = [f"{rack}-{index:02}" for index in range(size)]
            for name in names:
                labels = {"spine": rack[0], "rack": rack, "kubernetes.io/hostname": name}
                self.put(kinds.NODE, node(name, cpu=cpu, labels=labels))
            if by_hypernodes:
                self.put(kinds.HYPER_NODE, hypernode(rack, 1, nodes=names, tier_name="rack"))
        for spine in {rack[0] for rack in racks} if by_hypernodes else ():
            children = [rack for rack in racks if rack[0] == spine]
            self.put(kinds.HYPER_NODE, hypernode(spine, 2, children=children, tier_name="spine"))

    def parts(self, name, count, size, topology=None, *, needed=None, group=None, **options):
        """A gang of so many subgroups, of which `needed` must start together."""
        needed = count if needed is None else needed
        spec = {"subGroupPolicy": [subgroups(size, needed, topology)]} | (group or {})
        tasks = {f"p{n}": (size, options | {"labels": {PART: str(n)}}) for n in range(count)}
        self.mixed(name, tasks, minimum=needed * size, **spec)

    def occupy(self, rack, count, name=None, **group):
        for index in range(count):
            self.gang(f"{name or 'in-' + rack}-{index}", nodeSelector={"rack": rack}, group=group)
            self.settle()

    def ranks(self, name="g"):
        """The nodes of the gang's running pods, by task and then by rank."""
        running = set(self.running(name))

        def rank(body):
            task, _, index = body["metadata"]["name"].rpartition("-")
            return len(task), task, int(index)

        live = (b for b in self.members(name) if "deletionTimestamp" not in b["metadata"])
        nodes = (body["spec"].get("nodeName") for body in sorted(live, key=rank))
        return [each for each in nodes if each in running]

    def racks(self, name="g"):
        """Such as "a1:3 b1:1", for consecutive ranks."""
        runs = groupby(each.partition("-")[0] for each in self.ranks(name))
        return " ".join(f"{rack}:{len(list(pods))}" for rack, pods in runs)
