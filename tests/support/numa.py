"""Builders for Numatopologies, and for pods that get whole CPUs."""

from maar.api import keys
from tests.support.devices import limits

SINGLE = "single-numa-node"


def numatopology(name, policy=SINGLE, *, cells=2, size=8, taken=(), pods=None, **spec):
    """The CPUs are numbered cell by cell. `pods` maps uids or keys to the CPUs that they have."""
    entries = [
        _identity(pod) | {"containerAllocations": [{"allocations": {"cpu": _listed(cpus)}}]}
        for pod, cpus in (pods or {}).items()
    ]
    every = range(cells * size)
    free = set(every).difference(taken, *(pods or {}).values())
    found = {
        "policies": {"CPUManagerPolicy": "static", "TopologyManagerPolicy": policy},
        "numares": {"cpu": {"allocatable": _listed(free), "capacity": len(every)}},
        "cpuDetail": {str(n): {"numa": n // size, "socket": n // size, "core": n} for n in every},
        "podAllocations": entries,
    }
    return {"metadata": {"name": name}, "spec": found | spec}


def guaranteed(*cpus, policy=SINGLE):
    """Options for a pod with a container for each amount."""
    containers = limits(*({"cpu": each, "memory": "1Mi"} for each in cpus))
    return containers | {"annotations": {keys.NUMA_POLICY: policy} if policy else {}}


def _identity(pod):
    namespace, _, name = pod.rpartition("/")
    return {"namespace": namespace, "name": name} if namespace else {"uid": pod}


def _listed(cpus):
    return ",".join(map(str, sorted(cpus)))
