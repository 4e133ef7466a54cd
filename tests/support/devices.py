"""Builders for DRA's objects and for nodes with cards, and a World that plays their controllers."""

from collections import Counter
from itertools import count

from maar.api import cards, kinds
from maar.api.quantity import parse_quantity
from maar.pods.phases import is_finished
from maar.scheduler.devices.claims import bodies
from maar.scheduler.devices.claims.allocation import ClaimAllocation
from maar.scheduler.devices.claims.manager import Claims
from tests.support import objects
from tests.support.world import World

DRIVER = "gpu.example.com"
CLASS = "gpu"
GPUS = f"deviceclass/{CLASS}"


def device_class(name=CLASS, *expressions, **spec):
    selectors = _selectors(expressions or [f'device.driver == "{DRIVER}"'])
    return {"metadata": {"name": name}, "spec": {"selectors": selectors, **spec}}


def device(name, *, memory="80Gi", attributes=None, **fields):
    types = {bool: "bool", int: "int", str: "string"}
    typed = {key: {types[type(value)]: value} for key, value in (attributes or {}).items()}
    capacity = {"memory": memory if isinstance(memory, dict) else {"value": memory}}
    return {"name": name, "attributes": typed, "capacity": capacity, **fields}


def resource_slice(node, devices, *, pool=None, name=None, driver=DRIVER, slices=1, **spec):
    """`devices` may be a number. Without a `node`, the spec says who reaches them."""
    if isinstance(devices, int):
        devices = [device(f"gpu-{each}") for each in range(devices)]
    generation = spec.pop("generation", 1)
    pool = {"name": pool or node, "generation": generation, "resourceSliceCount": slices}
    spec |= {"driver": driver, "pool": pool} | ({"nodeName": node} if node else {})
    spec |= {"devices": devices} if devices else {}
    return {"metadata": {"name": name or f"{pool['name']}-{driver}"}, "spec": spec}


def exactly(count=1, *expressions, of=CLASS, memory=None, **fields):
    """A `count` of None asks for all."""
    amount = {"allocationMode": "All"} if count is None else {"count": count}
    fields |= {"selectors": _selectors(expressions)} if expressions else {}
    fields |= {"capacity": {"requests": {"memory": memory}}} if memory else {}
    return {"deviceClassName": of, **amount, **fields}


def claim_spec(*requests, **devices):
    """A request that is a list has alternatives. They are named a, b and so on."""
    named = []
    for name, request in zip("abcdefghijklmnopqrstuvwxyz", requests or [exactly()], strict=False):
        if isinstance(request, list):
            options = [each | {"name": f"{name}{n}"} for n, each in enumerate(request)]
            named.append({"name": name, "firstAvailable": options})
        else:
            named.append({"name": name, "exactly": request})
    return {"devices": {"requests": named, **devices}}


def claim(name, *requests, namespace="default", **devices):
    metadata = {"name": name, "namespace": namespace}
    return {"metadata": metadata, "spec": claim_spec(*requests, **devices)}


def claim_template(name, *requests, namespace="default", **devices):
    metadata = {"name": name, "namespace": namespace}
    return {"metadata": metadata, "spec": {"spec": claim_spec(*requests, **devices)}}


def from_template(*names):
    """Options for a pod."""
    return {"resourceClaims": [{"name": n, "resourceClaimTemplateName": n} for n in names]}


def from_claim(*names):
    return {"resourceClaims": [{"name": n, "resourceClaimName": n} for n in names]}


def limits(*by_container):
    """Options for a pod with a container for each of these sets of limits."""
    amounts = [{name: str(n) for name, n in each.items()} for each in by_container]
    containers = [
        {"name": f"c{n}", "image": "busybox", "resources": {"limits": each, "requests": each}}
        for n, each in enumerate(amounts)
    ]
    return {"containers": containers}


def vgpu(number=1, *, memory=None, percentage=None, cores=None):
    """Limits for one container."""
    asked = zip(cards.VGPU_RESOURCES, (number, memory, percentage, cores), strict=True)
    return {name: amount for name, amount in asked if amount is not None}


def vgpu_node(name, count=2, *, memory=16000, slots=10, changes=None, **options):
    """`changes` are fields of RegisteredCard, by the card's index."""
    registered = [
        cards.RegisteredCard(f"{name}-{n}", slots, memory, "NVIDIA-T4") for n in range(count)
    ]
    registered = [each._replace(**(changes or {}).get(n, {})) for n, each in enumerate(registered)]
    body = objects.node(name, **{"cpu": 64} | options)
    body["metadata"]["annotations"] = {cards.REGISTER: cards.format_register(registered)}
    offered = {
        cards.VGPU_NUMBER: str(count * slots),
        cards.VGPU_MEMORY: str(sum(each.memory_mib for each in registered)),
        cards.VGPU_CORES: str(count * 100),
    }
    body["status"]["allocatable"] = body["status"]["allocatable"] | offered
    return body


def results_of(claim):
    return claim.get("status", {}).get("allocation", {}).get("devices", {}).get("results", [])


def _selectors(expressions):
    return [{"cel": {"expression": each}} for each in expressions]


class DeviceWorld(World):
    """It checks at every bind, from the objects alone, that no device is given out twice."""

    def __init__(self, *nodes, **options):
        self.deallocates = True
        """Whether the claim controller frees claims at once. If not, call `deallocate`."""
        self._names = count()
        super().__init__(*nodes, **options)
        self.put(kinds.DEVICE_CLASS, device_class())

    def gpu_node(self, name, devices=4, **options):
        self.node(name, **{"cpu": 64} | options)
        self.put(kinds.RESOURCE_SLICE, resource_slice(name, devices))

    def template(self, name, *requests, **devices):
        self.put(kinds.RESOURCE_CLAIM_TEMPLATE, claim_template(name, *requests, **devices))
        return from_template(name)

    def claim(self, name, *requests, **devices):
        self.put(kinds.RESOURCE_CLAIM, claim(name, *requests, **devices))
        return from_claim(name)

    def stored(self, kind):
        return {key: body for (each, key), body in self._others.items() if each == kind}

    def results(self, name):
        """Of all claims that are reserved for the gang's pods, after settling."""
        self.settle()
        uids = {body["metadata"]["uid"] for body in self.members(name)}
        return [
            result
            for body in self.stored(kinds.RESOURCE_CLAIM).values()
            if any(each["uid"] in uids for each in _consumers(body))
            for result in results_of(body)
        ]

    def devices(self, name):
        return sorted(f"{each['pool']}/{each['device']}" for each in self.results(name))

    def cards(self, name):
        """What each of the gang's bound pods tells the vGPU plugin, after settling."""
        self.settle()
        told = (body["metadata"]["annotations"].get(cards.IDS) for body in self.members(name))
        return list(filter(None, told))

    def allocated(self, queue="default"):
        """Only of devices."""
        self.settle()
        amounts = self.cache.queues.by_name[queue].allocated
        return {name: amount for name, amount in amounts.items() if amount and "/" in name}

    def put(self, kind, body):
        body = super().put(kind, body)
        if kind is kinds.POD and (statuses := self._make_claims(body)):
            status = body.get("status", {}) | {"resourceClaimStatuses": statuses}
            body = super().put(kind, body | {"status": status})
        if kind is kinds.POD and self.deallocates and is_finished(body):
            self.deallocate()
        return body

    def delete(self, kind, name):
        super().delete(kind, name)
        if kind is kinds.POD and self.deallocates:
            self.deallocate()

    def deallocate(self):
        live = {body["metadata"]["uid"] for body in self.pods.values() if not is_finished(body)}
        for key, body in self.stored(kinds.RESOURCE_CLAIM).items():
            left = [each for each in _consumers(body) if each["uid"] in live]
            if any(each["uid"] not in live for each in body["metadata"].get("ownerReferences", ())):
                self.delete(kinds.RESOURCE_CLAIM, key)
            elif left != _consumers(body):
                status = body["status"] | {"reservedFor": left} if left else {}
                self.put(kinds.RESOURCE_CLAIM, body | {"status": status})

    def bind(self, decision):
        for placement in decision.placements:
            self.write_claims(placement)
        super().bind(decision)
        self._check_claims()
        self._check_cards()

    def write_claims(self, placement):
        pod, catalog = placement.pod, self.cache.tracker(Claims).catalog
        for each in placement.devices:
            if not isinstance(each, ClaimAllocation):
                continue
            if each.is_extended:
                body = bodies.extended_claim(pod.view, each)
                name = body["metadata"]["generateName"] + str(next(self._names))
                body["metadata"]["name"] = name
                told = {"extendedResourceClaimStatus": bodies.extended_status(name, each)}
                stored = self.pods[pod.key]
                self.put(kinds.POD, stored | {"status": stored.get("status", {}) | told})
            else:
                body = self.stored(kinds.RESOURCE_CLAIM)[each.holder]
            status = body.get("status") or {}
            allocation = status.get("allocation") or bodies.allocation_body(
                catalog, body, each, self.now
            )
            mine = bodies.consumer_of(pod.view)
            consumers = [other for other in _consumers(body) if other != mine] + [mine]
            status = {"allocation": allocation, "reservedFor": consumers}
            self.put(kinds.RESOURCE_CLAIM, body | {"status": status})

    def _tell(self, kind, key, body):
        """The World replaces a pod's whole status, and the API server would keep these."""
        if kind is kinds.POD and body and (known := self.cache.pods.get(key)):
            status = known.view.status
            if known.view.metadata.uid == body["metadata"]["uid"]:
                kept = body.setdefault("status", {})
                if told := status.extended_resource_claim_status:
                    name = {"resourceClaimName": told.resource_claim_name}
                    kept.setdefault("extendedResourceClaimStatus", name)
                if made := status.resource_claim_statuses:
                    names = [
                        {"name": c.name, "resourceClaimName": c.resource_claim_name} for c in made
                    ]
                    kept.setdefault("resourceClaimStatuses", names)
        super()._tell(kind, key, body)

    def _make_claims(self, pod):
        metadata, statuses = pod["metadata"], []
        if pod.get("status", {}).get("resourceClaimStatuses"):
            return []
        for entry in pod["spec"].get("resourceClaims", ()):
            key = f"{metadata['namespace']}/{entry.get('resourceClaimTemplateName')}"
            if template := self._others.get((kinds.RESOURCE_CLAIM_TEMPLATE, key)):
                name = f"{metadata['name']}-{entry['name']}-{next(self._names)}"
                owner = {"kind": "Pod", "controller": True} | {
                    k: metadata[k] for k in ("name", "uid")
                }
                own = {"name": name, "namespace": metadata["namespace"], "ownerReferences": [owner]}
                self.put(kinds.RESOURCE_CLAIM, {"metadata": own, "spec": template["spec"]["spec"]})
                statuses.append({"name": entry["name"], "resourceClaimName": name})
        return statuses

    def _check_claims(self):
        offered, devices = {}, {}
        for spec in (each["spec"] for each in self.stored(kinds.RESOURCE_SLICE).values()):
            pool = spec["driver"], spec["pool"]["name"]
            devices |= {(*pool, each["name"]): each for each in spec.get("devices", ())}
            for each in spec.get("sharedCounters", ()):
                offered |= {
                    (*pool, each["name"], k): v["value"] for k, v in each["counters"].items()
                }
        results = [
            r for body in self.stored(kinds.RESOURCE_CLAIM).values() for r in results_of(body)
        ]
        used, holders = Counter(), Counter()
        for each in results:
            key = each["driver"], each["pool"], each["device"]
            if each.get("adminAccess") or key not in devices:
                continue
            holders[key] += 1
            assert holders[key] == 1 or "shareID" in each, f"{key} is held twice"
            for name, amount in each.get("consumedCapacity", {}).items():
                used[*key, name] += parse_quantity(amount)
                offered[*key, name] = devices[key]["capacity"][name]["value"]
        for key in holders:
            for each in devices[key].get("consumesCounters", ()):
                for name, amount in each["counters"].items():
                    used[*key[:2], each["counterSet"], name] += parse_quantity(amount["value"])
        assert all(n <= parse_quantity(offered[key]) for key, n in used.items()), used

    def _check_cards(self):
        nodes = self.stored(kinds.NODE).values()
        texts = (each["metadata"].get("annotations", {}).get(cards.REGISTER, "") for each in nodes)
        registered = {
            card.uuid: card for text in texts for card in _or_none(cards.parse_register, text)
        }
        shares = {}
        for body in self.pods.values():
            if body["spec"].get("nodeName") and not is_finished(body):
                told = _or_none(
                    cards.parse_shares, body["metadata"]["annotations"].get(cards.IDS, "")
                )
                for share in (each for container in told for each in container):
                    shares.setdefault(share.uuid, []).append(share)
        for uuid in shares.keys() & registered.keys():
            assert len(shares[uuid]) <= registered[uuid].slots
            assert sum(each.memory_mib for each in shares[uuid]) <= registered[uuid].memory_mib
            assert sum(each.cores for each in shares[uuid]) <= 100


def _or_none(parse, text):
    try:
        return parse(text)
    except ValueError:
        return []


def _consumers(claim):
    return claim.get("status", {}).get("reservedFor", [])
