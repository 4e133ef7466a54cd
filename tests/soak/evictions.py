"""One eviction after another, by preemption and by reclaim, on nodes of their own.

Two racks have six places each. Three gangs fill them, and then a fourth comes:

- `victim` has four pods in each rack. The rival outranks it, or its queue has borrowed.
- `protected` has two in the first rack. Its priority is the lowest, but an annotation protects it.
- `peer` has two in the second rack, and the rival's queue and priority.
- `rival` needs four places in one rack.

Beside them, two gangs take turns under the cap of a NamespaceQueue.
"""

import random
import time
from collections import Counter
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from itertools import product

from maar.api import cards, keys, kinds
from maar.kube.errors import ConflictError
from maar.local.nodes import RACK
from tests.soak.workload import end
from tests.support import devices, objects

_RACKS = {f"contested-{index}": f"rack-{index % 2}" for index in range(4)}
_PLACES_PER_NODE = 3
_PARTITION_SIZE = 4
_SIZES = {"victim": 8, "protected": 2, "peer": 2, "rival": 4, "capped": 2, "capped-too": 2}
_CAP = 3
_PRIORITIES = {"lowest": 1, "low": 2, "high": 3}
# No other Job asks for these, so the queues' shares of them do not depend on the other Jobs.
_RESOURCE = "example.com/fpga"
_CLASS, _DRIVER = "fpga", "fpga.example.com"
# One card has room for two pods, and the other for one.
_CARD_MIB, _SHARE_MIB = (16000, 12000), 8000
_TAINT = {"key": "contested", "effect": "NoSchedule"}
_RESTART = [{"event": "PodEvicted", "action": "RestartJob"}]
_ROUND_SECONDS = 600


@dataclass
class _Round:
    number: int
    action: str
    asks_by: str
    restarts: bool
    """The victim's policy answers an eviction with a restart."""
    began: float
    has_rival: bool = False
    is_over: bool = False

    def name(self, role):
        return f"{self.asks_by}-{self.number}-{role}"


class Evictions:
    """No gang ends before its turn, so only an eviction can make room for the rival."""

    def __init__(self, kube, namespace, referee, *, seed, has_claims):
        self.faults = []
        self.done = Counter()
        self._kube, self._namespace, self._referee = kube, namespace, referee
        self._has_claims = has_claims
        self._round = None
        self._random = random.Random(seed)
        self._to_come = []
        self._submitted = set()

    @property
    def open(self):
        return [self._round] if self._round else []

    @contextmanager
    def installed(self):
        referee = self._referee
        referee.racks |= _RACKS
        referee.reclaims.add((self._own("owner"), self._own("borrower")))
        referee.capacity["namespace_capped", "pods"] = _CAP
        for node in _RACKS:
            referee.capacity[node, _RESOURCE] = _PLACES_PER_NODE
            referee.capacity |= {(f"{node}-{n}", "MiB"): mib for n, mib in enumerate(_CARD_MIB)}
        with ExitStack() as undo:
            for kind, body in self._objects():
                self._kube.create(kind, body)
                if kind in (kinds.NODE, kinds.RESOURCE_SLICE, kinds.DEVICE_CLASS):
                    undo.callback(self._kube.delete, kind, kinds.key_of(body))
            yield

    def step(self, *, accepting):
        if not self._round and accepting:
            self._begin()
        if not (current := self._round):
            return
        if time.monotonic() > current.began + _ROUND_SECONDS:
            self.faults.append(f"lost: {current} never finished")
        if current.is_over:
            self._clear(current)
        else:
            self._play(current)

    def _begin(self):
        if not self._to_come:
            ways = ("scalar", "cards", *["template"] * self._has_claims)
            self._to_come = [*product(("preempt", "reclaim"), ways, (False, True))]
            self._random.shuffle(self._to_come)
        self._submitted.clear()
        self._round = _Round(self.done.total(), *self._to_come.pop(), time.monotonic())

    def _play(self, current):
        for role in _SIZES:
            if role != "rival" or current.has_rival:
                self._submit(current, role)
        members = {role: self._referee.members_of(current.name(role)) for role in _SIZES}
        splits = [self._referee.judge_split(current.name(role), n) for role, n in _SIZES.items()]

        def have_started(*roles):
            started = (
                each
                for role in roles
                for each in members[role]
                if each.holds_its_place and each.phase != "Pending"
            )
            return len([*started]) == sum(_SIZES[role] for role in roles)

        residents = ("victim", "protected", "peer")
        current.has_rival |= have_started(*residents)
        ending = [role for role in ("capped", "capped-too", "rival") if have_started(role)]
        if have_started("rival") and all(each.phase == "Succeeded" for each in members["rival"]):
            ending += residents if have_started(*residents) else ()
        for role in () if any(splits) else ending:
            for member in members[role]:
                end(self._kube, member, "Succeeded")
        if len(ending) == len(_SIZES):
            self._judge(current)

    def _judge(self, current):
        statuses = {role: self._status(current.name(role)) for role in _SIZES}
        if any(each["state"]["phase"] != "Completed" for each in statuses.values()):
            return
        for role, status in statuses.items():
            self._referee.judge_victims_retries(current.name(role), status.get("retryCount", 0))
        if not self._referee.victims[current.name("victim")]:
            self.faults.append(f"overfilled: the rival of {current} ran, and nobody was evicted")
        current.is_over = True

    def _clear(self, current):
        names = [current.name(role) for role in _SIZES]
        for name in self._submitted.copy():
            self._kube.delete(kinds.JOB, f"{self._namespace}/{name}")
            self._submitted.remove(name)
        if not any(map(self._referee.members_of, names)):
            self.done[current.action] += 1
            self._round = None

    def _status(self, name):
        return self._kube.get(kinds.JOB, f"{self._namespace}/{name}")["status"]

    def _submit(self, current, role):
        if (name := current.name(role)) not in self._submitted:
            spec = self._spec(current, role)
            with suppress(ConflictError):
                self._kube.create(kinds.JOB, objects.job(name, self._namespace, **spec))
            self._submitted.add(name)

    def _spec(self, current, role):
        size = _SIZES[role]
        if role.startswith("capped"):
            # Away from the node that is due for maintenance.
            template = objects.template(tolerations=[_TAINT], nodeSelector={RACK: "rack-0"})
            return {"tasks": [objects.task("worker", size, template)], "queue": "namespace/capped"}
        # A rival that reclaims has the lowest priority, which must not matter.
        is_reclaim = current.action == "reclaim"
        rival = ("owner", "lowest") if is_reclaim else ("borrower", "high")
        others = {"victim": ("borrower", "low"), "protected": ("borrower", "lowest")}
        queue, priority = map(self._own, others.get(role, rival))
        template = _template(current.asks_by, role, priorityClassName=priority)
        task = objects.task("worker", size, template)
        if role in ("victim", "rival"):
            task["partitionPolicy"] = {
                "totalPartitions": size // _PARTITION_SIZE,
                "partitionSize": _PARTITION_SIZE,
                "networkTopology": {"mode": "hard", "highestTierName": RACK},
            }
        policies = _RESTART if current.restarts and role == "victim" else []
        return {
            "tasks": [task],
            "queue": queue,
            "priorityClassName": priority,
            "policies": policies,
        }

    def _objects(self):
        namespace = self._namespace
        yield kinds.QUEUE, objects.queue(self._own("borrower"))
        # So heavy that all it asks for is within its share.
        yield kinds.QUEUE, objects.queue(self._own("owner"), weight=100)
        yield kinds.QUEUE, objects.queue(self._own("tenant"), allowedNamespaces=[namespace])
        spec = {"parent": f"cluster/{self._own('tenant')}", "capability": {"pods": str(_CAP)}}
        yield kinds.NAMESPACE_QUEUE, objects.namespace_queue("capped", namespace, **spec)
        for name, value in _PRIORITIES.items():
            yield kinds.PRIORITY_CLASS, {"metadata": {"name": self._own(name)}, "value": value}
        for name in _RACKS:
            yield kinds.NODE, _node(name)
        if self._has_claims:
            yield kinds.DEVICE_CLASS, devices.device_class(_CLASS, f'device.driver == "{_DRIVER}"')
            template = devices.claim_template(
                _CLASS, devices.exactly(of=_CLASS), namespace=namespace
            )
            yield kinds.RESOURCE_CLAIM_TEMPLATE, template
            for name in _RACKS:
                body = devices.resource_slice(name, _PLACES_PER_NODE, driver=_DRIVER)
                yield kinds.RESOURCE_SLICE, body

    def _own(self, name):
        """For what has no namespace."""
        return f"{self._namespace}-{name}"


def _node(name):
    sizes = {index: {"memory_mib": mib} for index, mib in enumerate(_CARD_MIB)}
    labels = {RACK: _RACKS[name]}
    node = devices.vgpu_node(name, changes=sizes, labels=labels, simulated=True, taints=[_TAINT])
    node["status"]["allocatable"][_RESOURCE] = str(_PLACES_PER_NODE)
    return node


def _template(asks_by, role, **options):
    options |= {
        "scalar": devices.limits({_RESOURCE: 1}),
        "cards": devices.limits({cards.VGPU_NUMBER: 1, cards.VGPU_MEMORY: _SHARE_MIB}),
        "template": devices.from_template(_CLASS),
    }[asks_by]
    if rack := {"protected": "rack-0", "peer": "rack-1"}.get(role):
        options["nodeSelector"] = {RACK: rack}
    annotations = {keys.SIMULATED_STOP_TIME: "1s"}
    annotations |= {keys.PREEMPTABLE: "false"} if role == "protected" else {}
    return objects.template(annotations=annotations, tolerations=[_TAINT], **options)
