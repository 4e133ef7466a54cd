"""What a test does in place of a component that it runs without."""

import uuid
from contextlib import contextmanager

from maar.api import kinds
from maar.api.kinds import split_key
from maar.runtime.client import path_of
from maar.runtime.errors import ApiError
from tests.support.objects import queue
from tests.support.waiting import wait_until

_ADMISSION = "admissionregistration.k8s.io/v1"
_POLICY = kinds.Kind(_ADMISSION, "ValidatingAdmissionPolicy", "validatingadmissionpolicies", False)
_POLICY_BINDING = kinds.Kind(
    _ADMISSION, "ValidatingAdmissionPolicyBinding", "validatingadmissionpolicybindings", False
)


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


@contextmanager
def refusing_bindings(kube, pod_key):
    """As an admission policy might. Enter it before the pod exists."""
    namespace, name = split_key(pod_key)
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"]}
    allowed = f"request.namespace != '{namespace}' || request.name != '{name}'"
    specs = {
        _POLICY: {
            "matchConstraints": {"resourceRules": [rule | {"resources": ["pods/binding"]}]},
            "validations": [{"expression": allowed, "message": "not today"}],
        },
        _POLICY_BINDING: {"policyName": namespace, "validationActions": ["Deny"]},
    }

    def is_refused():
        try:
            bind_pod(kube, pod_key, "nowhere")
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
