"""Random things happen to gangs on a small network, and the promises are checked."""

import math
import random
from collections import Counter

from maar.api import keys, kinds
from maar.api.times import format_time
from maar.scheduler import decisions
from tests.oracle.racks import ANYWHERE, RACK, SPINE, Host, Puzzle
from tests.support.audited_world import AuditedWorld, is_live, takes_room
from tests.support.load import JOB
from tests.support.networks import PART, SOFT, TIERS, hard, hypernode, subgroups
from tests.support.objects import queue
from tests.support.world import START, policy

STEPS = 30
RACKS = ("a1", "a2", "b1", "b2")
NODES = [f"n{index}" for index in range(10)]
_EVICTING = "enqueue, allocate, backfill, gangpreempt, gangreclaim"
_IMPATIENT = {"repair.timeout": "80s", "reservation.timeout": "100s"}
_MAKE_ROOM = {"arguments": {"interval": "30s", "strategies": [{"name": "makeRoom"}]}}
_SETTINGS = [
    {},
    {"allocate": _IMPATIENT},
    {"actions": _EVICTING, "gang": {"enableJobStarving": False}},
    {"actions": _EVICTING, "swap": {"proportion": "capacity"}, "allocate": _IMPATIENT},
    {"actions": "enqueue, allocate, backfill, preempt, reclaim"},
    {
        "actions": "enqueue, allocate, backfill, shuffle",
        "add": ["rescheduling"],
        "rescheduling": _MAKE_ROOM,
    },
]
# Without news, a gang loses pods a few times at most: to each gang that then starts, and to moves.
_MOST_DISRUPTIONS = 12


def _gang_of(pod):
    return f"default/{pod['metadata']['annotations'][keys.GROUP_NAME]}"


def _part_of(pod):
    return pod["metadata"].get("labels", {}).get(PART)


def _counts(pod):
    return is_live(pod) or pod.get("status", {}).get("phase") == "Succeeded"


def tier_of(owner):
    """The highest that a PodGroup's spec, or one of its policies, allows."""
    return owner.get("networkTopology", {}).get("highestTierAllowed", ANYWHERE)


class NetworkWorld(AuditedWorld):
    """It checks rules and subgroups from the objects alone, and replaces pods that are lost."""

    def __init__(self, settings):
        self.rack_of = {}
        super().__init__(settings)

    def put(self, kind, body):
        if kind is kinds.POD:
            body["metadata"]["ownerReferences"] = [JOB]
        return super().put(kind, body)

    def delete(self, kind, name):
        old = self.pods.get(name)
        super().delete(kind, name)
        if kind is kinds.POD and _gang_of(old) in self.groups:
            kept = ("name", "namespace", "annotations", "labels")
            metadata = {key: old["metadata"][key] for key in kept}
            spec = {key: value for key, value in old["spec"].items() if key != "nodeName"}
            self.put(kinds.POD, {"metadata": metadata, "spec": spec})

    def remove(self, name):
        members = self.members(name)
        self._unmade.pop(name, None)
        self.delete(kinds.POD_GROUP, name)
        for body in members:
            self.delete(kinds.POD, kinds.key_of(body))

    def apply(self, decision):
        if isinstance(decision, decisions.Placed | decisions.Evicted):
            incoming = {pod.key: node.name for pod, node, *_ in decision.placements}
            self._check_incoming(decision.gang.key, incoming)
        if isinstance(decision, decisions.Evicted):
            self._check_going({pod.key for pod in decision.victims})
        elif isinstance(decision, decisions.Released):
            self._check_going({pod.key for pod in decision.pods})
        super().apply(decision)

    def _check_incoming(self, gang, incoming):
        spec = self.groups[gang]["spec"]
        pods = {key: pod for key, pod in self.pods.items() if _gang_of(pod) == gang}
        self._check_rule(tier_of(spec), pods, incoming)
        for rule in spec.get("subGroupPolicy", ()):
            whole = 0
            for part in {_part_of(pod) for pod in pods.values()} - {None}:
                own = {key: pod for key, pod in pods.items() if _part_of(pod) == part}
                self._check_rule(tier_of(rule), own, incoming)
                count = sum(key in incoming or bool(_counts(pod)) for key, pod in own.items())
                whole += (is_whole := count >= rule["subGroupSize"])
                assert is_whole or not own.keys() & incoming, f"{gang}: {part} is bound in part"
            assert whole >= rule["minSubGroups"], f"{gang} has too few subgroups"

    def _check_rule(self, tier, pods, incoming):
        def domains(nodes):
            return {self.rack_of[node][: ANYWHERE - tier] for node in nodes}

        new = domains(incoming[key] for key in pods.keys() & incoming)
        old = domains(pod["spec"]["nodeName"] for pod in pods.values() if is_live(pod))
        assert len(new) <= 1, f"{incoming} span {new}"
        assert not old or new <= old, f"{incoming} are not in {old}"

    def _check_going(self, going):
        parts = {(_gang_of(self.pods[key]), _part_of(self.pods[key])) for key in going}
        for key, pod in self.pods.items():
            if is_live(pod) and _part_of(pod) and (_gang_of(pod), _part_of(pod)) in parts:
                assert key in going, f"{key} stays behind"


class NetworkHistory:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.by_hypernodes = self.random.random() < 0.5
        tiers = () if self.by_hypernodes else TIERS
        settings = _SETTINGS[seed % len(_SETTINGS)]
        self.reschedules = "rescheduling" in settings
        self.world = self.new_world(policy(**settings, tiers=tiers))
        self.world.grace_seconds = self.random.choice([0, 5])
        self.submitted = 0
        for name in "ab":
            self.world.queue(name, deserved={"cpu": 8})
        for name in NODES:
            self._put_node(name)

    def new_world(self, settings):
        return NetworkWorld(settings)

    def play(self, at_rest=lambda world: None):
        weights = {
            self.submit: 7,
            self.wait: 6,
            self.end_a_pod: 1.5,
            self.lose_a_pod: 1.5,
            self.lose_a_node: 1.5,
            self.rewire_a_node: 1.5,
            self.raise_a_minimum: 0.7,
            self.cancel: 0.5,
            self.cap_a_queue: 0.7,
        }
        for event in self.random.choices(list(weights), list(weights.values()), k=STEPS):
            event()
            if self.random.random() < 0.8:
                self.check_that_no_hint_was_missed()
                at_rest(self.world)
        self.check_that_it_comes_to_rest()
        self.check_that_all_that_fit_have_started()

    def submit(self):
        between, choice = self.random.randint, self.random.choice
        self.submitted += 1
        name, runs, pod = f"g{self.submitted}", between(20, 400), {"cpu": choice([1, 1, 2])}
        group = {"queue": choice("ab"), "priority": between(1, 3), "runs": runs}
        group["estimate"] = choice([None, runs])
        if rule := choice([None, SOFT, SOFT, hard(RACK), hard(SPINE), hard(SPINE)]):
            group["networkTopology"] = rule
        if rule is SOFT and choice([True, False]):
            group["annotations"] = {keys.TOPOLOGY_WAIT: "90s"}
        if choice([True, False]):
            size, submit = between(1, 5), choice([self.world.job, self.world.gang])
            submit(name, size + choice([0, 0, 2]), minimum=size, group=group, **pod)
            return
        size, count, launchers = between(1, 3), between(1, 3), choice([0, 0, 1])
        needed, rule = between(1, count), choice([None, SOFT, hard(RACK), hard(RACK), hard(SPINE)])
        tasks = {f"p{n}": (size, pod | {"labels": {PART: str(n)}}) for n in range(count)}
        # As in a Job with partitions, the minimum may count only in pods.
        group["subGroupPolicy"] = [subgroups(size, choice([needed, needed, 0]), rule)]
        if launchers:
            tasks["launcher"], group["minTaskMember"] = (1, pod), {"launcher": 1}
        self.world.mixed(name, tasks, minimum=needed * size + launchers, **group)

    def wait(self):
        self.world.advance(self.random.randint(1, 90))

    def end_a_pod(self):
        if key := self._any_live_pod():
            self.world.end(key)

    def lose_a_pod(self):
        if key := self._any_live_pod():
            self.world.delete(kinds.POD, key)

    def lose_a_node(self):
        if self.world.nodes.pop(name := self.random.choice(NODES), None):
            self.world.delete(kinds.NODE, name)
            for key, pod in list(self.world.pods.items()):
                if takes_room(pod) and pod["spec"]["nodeName"] == name:
                    self.world.delete(kinds.POD, key)

    def rewire_a_node(self):
        self._put_node(self.random.choice(NODES))

    def raise_a_minimum(self):
        """By one of the subgroups that the gang has."""
        groups = [each for each in self.world.groups.values() if "subGroupPolicy" in each["spec"]]
        if not groups:
            return
        group = self.random.choice(groups)
        (rule,) = group["spec"]["subGroupPolicy"]
        parts = set(map(_part_of, self.world.members(kinds.key_of(group)))) - {None}
        rule = rule | {"minSubGroups": min(rule["minSubGroups"] + 1, len(parts))}
        spec = group["spec"] | {"subGroupPolicy": [rule]}
        self.world.put(kinds.POD_GROUP, group | {"spec": spec})

    def cancel(self):
        if self.world.groups:
            self.world.remove(self.random.choice(sorted(self.world.groups)))

    def cap_a_queue(self):
        cap = self.random.choice([{}, {"cpu": self.random.randint(3, 12)}])
        # A queue's age breaks ties, so an edit must keep it.
        body = queue(self.random.choice("ab"), deserved={"cpu": 8}, capability=cap)
        body["metadata"]["creationTimestamp"] = format_time(START)
        self.world.put(kinds.QUEUE, body)

    def check_that_no_hint_was_missed(self):
        self.world.settle()
        self.world.scheduler.queue.mark_stale()
        self.world.settle(most_stale=math.inf)
        assert self.world.scheduler.placed_by_flush == 0

    def check_that_it_comes_to_rest(self):
        world, before = self.world, len(self.world.decisions)
        for _ in range(100):
            # An empty cluster may stay so while a gang insists on its preference.
            was_empty = not any(map(takes_room, world.pods.values()))
            logged = len(world.log)
            world.advance(200)
            if was_empty and len(world.log) == logged:
                break
        losses = Counter()
        for each in world.decisions[before:]:
            pods = getattr(each, "victims", None) or getattr(each, "pods", ())
            losses.update({pod.key for pod in pods})
        assert max(losses.values(), default=0) <= _MOST_DISRUPTIONS, losses
        assert not any(map(takes_room, world.pods.values()))
        self.check_that_no_hint_was_missed()

    def check_that_all_that_fit_have_started(self):
        """The cluster is empty by now."""
        world = self.world
        hosts = tuple(
            Host(f"{world.rack_of[name]}-{name}", size["cpu"] // 1000)
            for name, size in world.nodes.items()
        )
        for key, group in world.groups.items():
            spec, pods = group["spec"], world.members(key)
            if not (pods and hosts) or any(map(_counts, pods)):
                continue
            cpu = int(pods[0]["spec"]["containers"][0]["resources"]["requests"]["cpu"])
            puzzle = Puzzle(hosts, (), outer=tier_of(spec), others=(cpu,) * spec["minMember"])
            for rule in spec.get("subGroupPolicy", ()):
                size, others = rule["subGroupSize"], len(spec.get("minTaskMember", ()))
                count = max((spec["minMember"] - others) // size, rule["minSubGroups"])
                parts = ((cpu,) * size,) * count
                puzzle = Puzzle(hosts, parts, tier_of(rule), puzzle.outer, others=(cpu,) * others)
            cap = world.queues[spec["queue"]].get("capability", {}).get("cpu", math.inf)
            is_allowed = sum(map(sum, (*puzzle.subgroups, puzzle.others))) <= cap
            assert not (is_allowed and puzzle.is_solvable()), (key, world.diagnosis(key))

    def _any_live_pod(self):
        live = sorted(key for key, pod in self.world.pods.items() if is_live(pod))
        return self.random.choice(live) if live else None

    def _put_node(self, name):
        world, rack = self.world, self.random.choice(RACKS)
        old, world.rack_of[name] = world.rack_of.get(name, rack), rack
        labels = {} if self.by_hypernodes else {"spine": rack[0], "rack": rack}
        world.node(name, cpu=2 + NODES.index(name) % 2, labels=labels)
        for each in dict.fromkeys((old, rack)) if self.by_hypernodes else ():
            nodes = [node for node, own in world.rack_of.items() if own == each]
            world.put(kinds.HYPER_NODE, hypernode(each, RACK, nodes=[*nodes, f"spare-{each}"]))
            children = [other for other in RACKS if other[0] == each[0]]
            world.put(kinds.HYPER_NODE, hypernode(each[0], SPINE, children=children))
