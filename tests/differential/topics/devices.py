"""Claims of every form, on nodes with whole, partitioned, shareable and network-attached devices.

Left out, because kube-scheduler's answer depends on the order of its search: a selector that fails
on only some devices, or in an alternative. Maar stops such a pod whatever is free. Also left out: a
missing claim, for which kube-scheduler writes no answer; and `All` under a constraint, where one
node that breaks it fails the pod on all. Maar rules out only that node.

And for faults of 1.34: a partition with a taint or under a constraint, which keeps its counters
when it is turned down; `All` as a later alternative, whose second device is taken from the first
alternative; and admin access, which should hold nothing, to a partition, to a shareable device or
beside another claim.
"""

from itertools import count
from uuid import UUID

from maar.api import kinds
from maar.local.features import FIRST_MINOR_WITH_CLAIMS
from maar.local.tools import kubernetes_minor
from tests.differential.scene import ZONE, a_few, some
from tests.support import devices
from tests.support.devices import DRIVER, exactly

EXTENDED = "example.com/accelerator"
HAS_CLAIMS = kubernetes_minor() >= FIRST_MINOR_WITH_CLAIMS
CHECKS_POOLS = kubernetes_minor() >= 35
"""Before, kube-scheduler allocates from an incomplete pool, and a counter set is its slice's."""
CHECKS_VALUES = kubernetes_minor() >= 35
"""Before, `distinctAttribute` compares pointers. And a request's nth device is checked against the
capacity of the slice's nth, with a crash if there is none. So there, a slice has three devices or
more, all of one size, or else one shareable device, and no request takes from two slices."""
_FEWEST = 1 if CHECKS_VALUES else 3

_OF = f'device.attributes["{DRIVER}"]'
_MEMORY = f'device.capacity["{DRIVER}"].memory'
SELECTORS = [
    f"{_OF}.root == 0",
    f"{_OF}.root in [1, 2]",
    f"{_OF}.root != '1'",
    f"{_OF}.model.matches('^[ah]1')",
    f"{_OF}.model.upperAscii().startsWith('T')",
    f"{_OF}.firmware.isGreaterThan(semver('1.9.0'))",
    f"{_OF}.firmware.compareTo(semver('2.0.0')) < 0",
    f"{_OF}.firmware.major() == 1",
    f"{_MEMORY}.compareTo(quantity('40Gi')) >= 0",
    f"{_MEMORY} == quantity('16384Mi')",
    f"{_MEMORY}.add(quantity('1Gi')).isLessThan(quantity('44G'))",
    f"has({_OF}.fast) && {_OF}.fast",
    f"{_OF}.?fast.orValue(true)",
    f"{_OF}.fast || true",
    f"cel.bind(own, {_OF}, !('link' in own) || own.link == 1)",
    "!has(device.attributes['other.example.com'].root)",
]
FAILING = [f"{_OF}.absent == 1", f"{_OF}.firmware == '1.2.0'", f"{_OF}.model"]
POLICIES = [
    None,
    {"default": "8Gi", "validRange": {"min": "4Gi", "step": "4Gi", "max": "16Gi"}},
    {"default": "4Gi", "validRange": {"min": "2Gi"}},
    {"default": "8Gi", "validValues": ["4Gi", "8Gi", "16Gi"]},
]
TOLERATIONS = [
    {"operator": "Exists"},
    {"key": "hot", "operator": "Exists"},
    {"key": "hot", "value": "very"},
    {"key": "old", "operator": "Exists", "effect": "NoExecute"},
]
KINDS = ("whole", "part", "shared", "far")
_WITH_PARTITIONS = ("part", "any")


def add(scene, rng):
    if not HAS_CLAIMS:
        return
    for namespace in scene.namespaces:
        labels = namespace["metadata"].setdefault("labels", {})
        labels["resource.kubernetes.io/admin-access"] = "true"
    maker = _Maker(scene, rng)
    maker.add_classes()
    maker.add_network_pool()
    for node in scene.nodes:
        maker.add_pools(node["metadata"]["name"])
    for pod in some(rng, scene.residents, 0.7):
        maker.allocate(pod)
    for pod in some(rng, scene.questions, 1 if scene.has_only_devices else 0.2):
        maker.ask(pod)


class _Maker:
    def __init__(self, scene, rng):
        self._scene = scene
        self._rng = rng
        self._numbers = count()
        self._free = {}
        """By node, or None for the network: the pool and the body of devices that none holds."""
        self._allocated = {}
        self._far = {}

    def add_classes(self):
        for kind in KINDS:
            extended = {"extendedResourceName": EXTENDED} if kind == "whole" else {}
            body = devices.device_class(kind, f"{_OF}.kind == '{kind}'", **extended)
            self._add(kinds.DEVICE_CLASS, body)
        self._add(kinds.DEVICE_CLASS, devices.device_class("any"))

    def add_network_pool(self):
        rng = self._rng
        zones = {"key": ZONE, "operator": "In", "values": a_few(rng, ["a", "b", "c"])}
        selector = {"nodeSelectorTerms": [{"matchExpressions": [zones]}]}
        places = [{"allNodes": True}, {"nodeSelector": selector}]
        own, self._far = self._devices("far", rng.randint(_FEWEST, 4)), selector
        if rng.random() < 0.4:
            own = [each | rng.choice([*places, {"nodeName": "n0"}]) for each in own]
            places = [{"perDeviceNodeSelection": True}]
        self._publish(None, "far", own, **rng.choice(places))

    def add_pools(self, node):
        rng = self._rng
        if rng.random() < 0.85:
            self._publish(node, node, self._devices("whole", rng.randint(_FEWEST, 5)), generation=2)
        if rng.random() < 0.15:
            # Of an older generation, unless the node has no other.
            old = devices.resource_slice(node, self._devices("whole", 3), name=f"{node}-old")
            self._add(kinds.RESOURCE_SLICE, old)
        if rng.random() < 0.1 and CHECKS_POOLS:
            self._publish(node, f"{node}-half", self._devices("whole", 2), slices=2)
        if rng.random() < 0.5:
            self._add_partitions(node)
        if rng.random() < 0.5:
            number = rng.randint(1, 3) if CHECKS_VALUES else 1
            own = self._devices("shared", number, allowMultipleAllocations=True)
            for each in own:
                if policy := rng.choice(POLICIES):
                    each["capacity"]["memory"]["requestPolicy"] = policy
            self._publish(node, f"{node}-shared", own)

    def allocate(self, pod):
        rng, node = self._rng, pod["spec"]["nodeName"]
        home = rng.choice([node] * 6 + [None])
        if not (free := self._free.get(home)) or "status" in pod:
            return
        pool, device = free.pop(rng.randrange(len(free)))
        # Now and then the device has left its slice since.
        name = device["name"] if rng.random() < 0.85 else f"gone-{next(self._numbers)}"
        result = {"request": "a", "driver": DRIVER, "pool": pool, "device": name}
        if device.get("allowMultipleAllocations"):
            share = str(UUID(int=rng.getrandbits(128), version=4))
            result |= {"shareID": share, "consumedCapacity": {"memory": rng.choice(["4Gi", "8Gi"])}}
        local = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]}
        reach = {"nodeSelectorTerms": [local]} if home else self._far
        claim = self._claim(pod, exactly(of=device["attributes"]["kind"]["string"]))
        # kube-scheduler would deallocate a claim that has no consumer, and so change the scene.
        consumer = {"resource": "pods", "name": pod["metadata"]["name"], "uid": "resident"}
        claim["status"] = {
            "allocation": {"devices": {"results": [result]}, "nodeSelector": reach},
            "reservedFor": [consumer],
        }
        names = self._allocated.setdefault(pod["metadata"]["namespace"], [])
        names.append(claim["metadata"]["name"])
        pod["spec"] |= devices.from_claim(names[-1])

    def ask(self, pod):
        rng = self._rng
        if self._scene.has_only_devices and rng.random() < 0.1:
            pod["spec"] |= devices.limits(*({EXTENDED: n} for n in a_few(rng, [1, 2, 3])))
            return
        number = rng.choice([1, 1, 1, 1, 2])
        names = [self._unallocated(pod, is_alone=number == 1) for _ in range(number)]
        allocated = self._allocated.get(pod["metadata"]["namespace"])
        if allocated and rng.random() < 0.15:
            names[rng.randrange(2) :] = [rng.choice(allocated)]
        pod["spec"] |= devices.from_claim(*names)

    def _unallocated(self, pod, *, is_alone):
        rng = self._rng
        requests = [
            [self._request(may_be_all=not place) for place in range(rng.randint(1, 3))]
            if rng.random() < 0.25
            else self._exact_request(may_be_admin=is_alone)
            for _ in range(rng.choice([1, 1, 1, 2, 2, 3]))
        ]
        flat = [one for each in requests for one in (each if isinstance(each, list) else [each])]
        is_free = any("count" not in e or e["deviceClassName"] in _WITH_PARTITIONS for e in flat)
        rules = ["matchAttribute", "distinctAttribute"][: 1 + CHECKS_VALUES]
        names = list("abc"[: len(requests)])
        names += [
            f"{n}/{n}0" for n, each in zip("abc", requests, strict=False) if isinstance(each, list)
        ]
        constraints = [
            {
                rng.choice(rules): (
                    f"{DRIVER}/{rng.choice(['root', 'root', 'model', 'link', 'firmware'])}"
                ),
                "requests": a_few(rng, names) if rng.random() < 0.4 else [],
            }
            for _ in range(0 if is_free else rng.choice([0, 1, 1, 2]))
        ]
        return self._claim(pod, *requests, constraints=constraints)["metadata"]["name"]

    def _exact_request(self, *, may_be_admin):
        rng, request = self._rng, self._request()
        if rng.random() < 0.03:
            return exactly(1, rng.choice(FAILING), of="whole")
        if rng.random() < 0.02:
            return exactly(of="unknown")
        may_be_admin &= request["deviceClassName"] in ("whole", "far")
        return request | ({"adminAccess": True} if may_be_admin and rng.random() < 0.1 else {})

    def _request(self, *, may_be_all=True):
        rng = self._rng
        kind = rng.choice([*KINDS, "whole", "whole", "any"])
        asks_memory = rng.random() < (0.7 if kind == "shared" else 0.1)
        may_be_several = CHECKS_VALUES or kind not in ("shared", "any")
        return exactly(
            rng.choice([1, 1, 1, 2, 2, 3, None if may_be_all else 1]) if may_be_several else 1,
            *rng.sample(SELECTORS, rng.choice([0, 0, 0, 1, 1, 2])),
            of=kind,
            memory=rng.choice(["1Gi", "5Gi", "8Gi", "13Gi", "30Gi"]) if asks_memory else None,
            tolerations=some(rng, TOLERATIONS, 0.12),
        )

    def _claim(self, pod, *requests, **rules):
        name, namespace = f"devices{next(self._numbers)}", pod["metadata"]["namespace"]
        return self._add(
            kinds.RESOURCE_CLAIM, devices.claim(name, *requests, namespace=namespace, **rules)
        )

    def _add_partitions(self, node):
        rng, pool = self._rng, f"{node}-parts"
        sets = [{"name": each, "counters": {"slices": {"value": "7"}}} for each in ("x", "y")]
        own = self._devices("part", rng.randint(3, 5), taints=[])
        for each in own:
            amount = {"slices": {"value": rng.choice("12347")}}
            each["consumesCounters"] = [{"counterSet": rng.choice("xxy"), "counters": amount}]
        if CHECKS_POOLS:
            self._publish(node, pool, [], name=f"{pool}-counters", slices=2, sharedCounters=sets)
            self._publish(node, pool, own, slices=2)
        else:
            self._publish(node, pool, own, sharedCounters=sets)
        # So that the residents never take more than a counter set has.
        self._free[node] = [e for e in self._free[node] if e[0] != pool or e[1] is own[0]]

    def _devices(self, kind, number, **fields):
        sizes = self._rng.sample(["16Gi", "40Gi", "80Gi"], 3 if CHECKS_VALUES else 1)
        return [self._device(kind, self._rng.choice(sizes)) | fields for _ in range(number)]

    def _device(self, kind, memory):
        rng, name = self._rng, f"{kind}-{next(self._numbers)}"
        model = rng.choice(["a100", "h100", "t4"])
        optional = {"fast": rng.random() < 0.5, "link": rng.choice([1, 1, 2, "1"])}
        attributes = {"kind": kind, "root": rng.randint(0, 2), "model": model}
        attributes |= some(rng, optional.items(), 0.7)
        effect = rng.choice(["NoSchedule", "NoExecute"])
        taints = [{"key": "hot", "value": rng.choice(["very", "a-bit"])}, {"key": "old"}]
        body = devices.device(
            name,
            memory=memory,
            attributes=attributes,
            taints=[each | {"effect": effect} for each in some(rng, taints, 0.06)],
        )
        body["attributes"]["firmware"] = {"version": rng.choice(["1.2.0", "1.10.0", "2.0.0-rc.1"])}
        return body

    def _publish(self, node, pool, own, **spec):
        self._add(kinds.RESOURCE_SLICE, devices.resource_slice(node, own, pool=pool, **spec))
        self._free.setdefault(node, []).extend((pool, each) for each in own)

    def _add(self, kind, body):
        self._scene.others.append((kind, body))
        return body
