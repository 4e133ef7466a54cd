"""What a test does in place of a component that it runs without."""

import uuid

from maar.api import kinds
from maar.api.kinds import split_key
from maar.runtime.client import path_of
from tests.support.objects import queue


def create_namespace(kube):
    """A fresh namespace that accepts pods at once. Returns its name."""
    name = f"test-{uuid.uuid4().hex[:8]}"
    kube.create(kinds.NAMESPACE, {"metadata": {"name": name}})
    kube.apply(kinds.SERVICE_ACCOUNT, {"metadata": {"name": "default", "namespace": name}})
    return name


def create_open_queue(kube, name="default", **spec):
    """As the operator would."""
    kube.create(kinds.QUEUE, queue(name, **spec))
    return kube.patch(kinds.QUEUE, name, {"status": {"state": "Open"}}, subresource="status")


async def bind(client, pod_key, node_name):
    body = {"metadata": {"name": split_key(pod_key)[1]}, "target": {"name": node_name}}
    await client.send("POST", path_of(kinds.POD, pod_key, "binding"), body)


def bind_pod(kube, pod_key, node_name):
    """As a scheduler would."""
    kube.run(bind(kube.client, pod_key, node_name))


def end_pod(kube, pod_key, exit_code=0):
    """As a kubelet would."""
    state = {"terminated": {"exitCode": exit_code}}
    statuses = [
        {"name": each["name"], "image": each["image"], "imageID": "", "state": state}
        for each in kube.get(kinds.POD, pod_key)["spec"]["containers"]
    ]
    status = {"phase": "Failed" if exit_code else "Succeeded", "containerStatuses": statuses}
    return kube.patch(kinds.POD, pod_key, {"status": status}, subresource="status")
