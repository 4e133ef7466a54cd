"""Builders for pod affinity, anti-affinity, spread and host ports."""

HOSTNAME = "kubernetes.io/hostname"
ZONE = "topology.kubernetes.io/zone"


def near(labels, topology=HOSTNAME, **options):
    """A pod's `affinity`: required, or preferred if it has a `weight`."""
    return {"podAffinity": _terms(labels, topology, **options)}


def apart_from(labels, topology=HOSTNAME, **options):
    return {"podAntiAffinity": _terms(labels, topology, **options)}


def spread(labels, topology=ZONE, **fields):
    return {
        "labelSelector": {"matchLabels": labels},
        "topologyKey": topology,
        "maxSkew": 1,
        "whenUnsatisfiable": "DoNotSchedule",
    } | fields


def listening(number, **fields):
    """A pod's `containers`."""
    port = {"containerPort": 80, "hostPort": number, **fields}
    return [{"name": "main", "image": "busybox", "ports": [port]}]


def _terms(labels, topology, weight=None, **fields):
    term = {"labelSelector": {"matchLabels": labels}, "topologyKey": topology} | fields
    if weight is None:
        return {"requiredDuringSchedulingIgnoredDuringExecution": [term]}
    preferred = {"weight": weight, "podAffinityTerm": term}
    return {"preferredDuringSchedulingIgnoredDuringExecution": [preferred]}
