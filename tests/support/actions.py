"""What a test does in place of a component that it runs without."""

import json
import uuid
from contextlib import contextmanager

from maar.api import kinds
from maar.api.kinds import split_key
from maar.kube.client import path_of
from maar.kube.errors import ApiError, RefusedError
from tests.support.objects import queue
from tests.support.waiting import once_accepted, wait_until

_ADMISSION = "admissionregistration.k8s.io/v1"
_POLICY = kinds.Kind(_ADMISSION, "ValidatingAdmissionPolicy", "validatingadmissionpolicies", False)
_POLICY_BINDING = kinds.Kind(
    _ADMISSION, "ValidatingAdmissionPolicyBinding", "validatingadmissionpolicybindings", False
)
_WORK = (
    *kinds.WORKFLOWS,
    *(kinds.JOB, kinds.BATCH_JOB, kinds.DEPLOYMENT, kinds.REPLICA_SET, kinds.STATEFUL_SET),
    *(kinds.DAEMON_SET, kinds.POD_GROUP, kinds.POD, kinds.COMMAND, kinds.VOLUME_CLAIM),
)
"""Owners come before what they would make again."""


def create_namespace(kube, labels=None):
    """A fresh namespace that accepts pods at once. Returns its name."""
    name = f"test-{uuid.uuid4().hex[:8]}"
    kube.create(kinds.NAMESPACE, {"metadata": {"name": name, "labels": labels}})
    kube.apply(kinds.SERVICE_ACCOUNT, {"metadata": {"name": "default", "namespace": name}})
    return name


def remove_work(kube, namespace):
    """Returns once none is left. Deleting the namespace costs ten times as much, and trails."""
    options = {"gracePeriodSeconds": 0, "propagationPolicy": "Background"}

    async def remove():
        paths = (path_of(kind, f"{namespace}/") for kind in _WORK)
        replies = [await kube.client.send("DELETE", path, options) for path in paths]
        return not any(json.loads(reply).get("items") for reply in replies)

    wait_until(lambda: once_accepted(lambda: kube.run(remove()), RefusedError))


def backdate_crds(kube):
    """The API server delays each create by 2 s while its CRD is under 5 s old."""
    for crd in kube.list(kinds.CRD):
        then = {"lastTransitionTime": "2001-01-01T00:00:00Z"}
        status = {"conditions": [each | then for each in crd["status"]["conditions"]]}
        kube.patch(kinds.CRD, kinds.key_of(crd), {"status": status}, subresource="status")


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


@contextmanager
def refusing(kube, namespace, verb, resource, *, unless="false", attempt):
    """As an admission policy might. It is in force once `attempt()` has been refused."""
    rule = {"apiGroups": ["*"], "apiVersions": ["*"], "operations": [verb], "resources": [resource]}
    allowed = f"request.namespace != '{namespace}' || {unless}"
    specs = {
        _POLICY: {
            "matchConstraints": {"resourceRules": [rule]},
            "validations": [{"expression": allowed, "message": "not today"}],
        },
        _POLICY_BINDING: {"policyName": namespace, "validationActions": ["Deny"]},
    }

    def is_refused():
        try:
            attempt()
        except ApiError as error:
            return "not today" in str(error)

    for kind, spec in specs.items():
        kube.create(kind, {"metadata": {"name": namespace}, "spec": spec})
    try:
        wait_until(is_refused)
        yield
    finally:
        for kind in specs:
            kube.delete(kind, namespace)


def refusing_bindings(kube, pod_key):
    """Enter it before the pod exists."""
    namespace, name = split_key(pod_key)
    return refusing(
        *(kube, namespace, "CREATE", "pods/binding"),
        unless=f"request.name != '{name}'",
        attempt=lambda: bind_pod(kube, pod_key, "nowhere"),
    )
