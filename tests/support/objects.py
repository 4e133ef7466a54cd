"""Builders for API objects. Extra keywords go into the spec, under their API names."""

from maar.api import keys
from maar.api.keys import SIMULATED_EXIT_CODE, SIMULATED_RUN_TIME
from maar.local.nodes import SIMULATED, ready_node

GPU = "nvidia.com/gpu"


def node(name, *, cpu=4, memory="16Gi", gpu=0, pods=110, labels=None, simulated=False, **spec):
    """In a full cluster, the pods of a `simulated` node run, end and finish being deleted."""
    labels = ({SIMULATED: "true"} if simulated else {}) | (labels or {})
    capacity = _resources(cpu, memory, gpu) | {"pods": str(pods)}
    return ready_node(name, capacity, labels) | {"spec": spec}


def template(
    *,
    cpu=None,
    memory=None,
    gpu=0,
    run_time=None,
    exit_code=None,
    labels=None,
    annotations=None,
    image="busybox",
    command=None,
    **spec,
):
    resources = {"requests": _resources(cpu, memory, gpu), "limits": _resources(None, None, gpu)}
    simulation = {SIMULATED_RUN_TIME: run_time, SIMULATED_EXIT_CODE: exit_code}
    simulation = {key: str(value) for key, value in simulation.items() if value is not None}
    return {
        "metadata": {"labels": dict(labels or {}), "annotations": simulation | (annotations or {})},
        "spec": {
            "containers": [
                {"name": "main", "image": image, "resources": resources}
                | ({"command": command.split()} if command else {})
            ],
            "restartPolicy": "Never",
            **spec,
        },
    }


def pod(name, namespace="default", *, group=None, task=None, **template_options):
    """A pod for Maar to schedule, unless `schedulerName` says otherwise."""
    body = template(**{"schedulerName": keys.SCHEDULER_NAME} | template_options)
    body["metadata"] |= {"name": name, "namespace": namespace}
    membership = {keys.GROUP_NAME: group, keys.TASK_NAME: task}
    body["metadata"]["annotations"] |= {key: value for key, value in membership.items() if value}
    return body


def pod_group(name, namespace="default", *, min_member=1, **spec):
    metadata = {"name": name, "namespace": namespace}
    return {"metadata": metadata, "spec": {"minMember": min_member, **spec}}


def queue(name, **spec):
    return {"metadata": {"name": name}, "spec": {"weight": 1, **spec}}


def namespace_queue(name, namespace="default", **spec):
    return {"metadata": {"name": name, "namespace": namespace}, "spec": spec}


def task(name="worker", replicas=1, pod_template=None, **fields):
    return {"name": name, "replicas": replicas, "template": pod_template or template(), **fields}


def job(name, namespace="default", *, tasks=None, **spec):
    metadata = {"name": name, "namespace": namespace}
    return {"metadata": metadata, "spec": {"tasks": [task()] if tasks is None else tasks, **spec}}


def _resources(cpu, memory, gpu):
    amounts = {"cpu": cpu, "memory": memory, GPU: gpu}
    return {name: str(amount) for name, amount in amounts.items() if amount}
