"""Tells Volcano's scheduler and controller from everything else in a cluster."""

import re
import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import PurePosixPath

from maar.api import kinds
from maar.api.kinds import Object, key_of, split_key
from maar.api.selectors import NOTHING, Selector, matches, selector_of
from maar.api.times import parse_time
from maar.kube.client import Client
from maar.kube.reviews import ACCESS_REVIEW
from maar.pods.phases import is_finished

LEASE_NAMES = ("volcano", "vc-controller-manager")
_APPS = ("volcano-scheduler", "volcano-controller")
POD_SELECTOR = f"app in ({', '.join(_APPS)})"

_DEPLOYMENT_NAMES = ("volcano-scheduler", "volcano-controllers")
_PROGRAMS = {"vc-scheduler", "vc-controller-manager"}
_ADMINISTRATORS_NAMESPACE = "kube-system"
# Whoever may create namespaces can have this one, so its name proves nothing.
_USUAL_NAMESPACE = "volcano-system"
_DEFAULT_LEASE_SECONDS = 15

# None names a namespace, so only a ClusterRoleBinding grants them. No role for tenants has the
# first, and either of the others is enough to run pods anywhere without Maar.
_KEEPS_QUEUES = {
    "verb": "update",
    "group": kinds.QUEUE.group,
    "resource": kinds.QUEUE.plural,
    "subresource": "status",
}
_CREATES_PODS = {"verb": "create", "resource": kinds.POD.plural}
_BINDS_PODS = _CREATES_PODS | {"subresource": "binding"}


@dataclass(frozen=True, slots=True)
class VolcanoObject:
    """An object which shows that a part of Volcano runs."""

    kind: str
    key: str
    account: str = ""
    """The ServiceAccount of a Deployment's pods, or of a pod."""
    until: float = field(default=float("inf"), compare=False)
    """When a Lease runs out, on the monotonic clock."""
    selector: Selector = NOTHING
    """For a Deployment's pods."""
    pods: int = 0
    """How many a Deployment says it has. It proves nothing, but a change is worth a new look."""

    @property
    def namespace(self) -> str:
        return split_key(self.key)[0]

    def __str__(self) -> str:
        return f"{self.kind} {self.key}"


def from_deployment(body: Object) -> VolcanoObject | None:
    template = body["spec"]["template"]
    is_volcanos = (
        body["metadata"]["name"] in _DEPLOYMENT_NAMES
        or template.get("metadata", {}).get("labels", {}).get("app") in _APPS
        or _programs(template["spec"]) & _PROGRAMS
    )
    pods = body.get("status", {}).get("replicas", 0)
    if not is_volcanos or not (body["spec"].get("replicas") or pods):
        return None
    part = _running("Deployment", body, template["spec"])
    return part and replace(part, selector=selector_of(body["spec"].get("selector")), pods=pods)


def from_pod(body: Object) -> VolcanoObject | None:
    """For a pod that POD_SELECTOR finds. One that is being deleted outlasts its Deployment."""
    may_run = body["spec"].get("nodeName") and not is_finished(body)
    return _running("Pod", body, body["spec"]) if may_run else None


def from_lease(body: Object, *, just_renewed: bool = False) -> VolcanoObject | None:
    """For a Lease in LEASE_NAMES. Volcano never releases one, so only its age tells.

    A renewal that was seen to happen is timed on our own clock, whatever the holder's says.
    """
    spec = body.get("spec", {})
    # Maar's own scheduler can be told to use Volcano's Lease.
    is_ours = any(
        entry.get("manager", "").startswith("maar-")
        and "f:renewTime" in entry.get("fieldsV1", {}).get("f:spec", {})
        for entry in body["metadata"].get("managedFields", ())
    )
    if is_ours or not spec.get("holderIdentity") or not spec.get("renewTime"):
        return None
    age = 0 if just_renewed else max(time.time() - parse_time(spec["renewTime"]), 0)
    left = spec.get("leaseDurationSeconds", _DEFAULT_LEASE_SECONDS) - age
    return VolcanoObject("Lease", key_of(body), until=time.monotonic() + left) if left > 0 else None


async def credible(
    client: Client, suspects: Sequence[VolcanoObject], *, known: Collection[VolcanoObject] = ()
) -> list[VolcanoObject]:
    """Any tenant can give an object Volcano's name, and that must not stop everybody's work.

    `known` is the last answer. A Deployment in it still counts while its pod is replaced.
    """
    accounts = {(each.namespace, name) for each in suspects for name in _accounts_behind(each)}
    entitled = {each for each in accounts if await _has_volcanos_rights(client, *each)}
    proven = {(each.key, each.account) for each in known if each.kind == "Deployment"}

    async def counts(part: VolcanoObject) -> bool:
        if part.namespace == _ADMINISTRATORS_NAMESPACE:
            return True
        if not any((part.namespace, name) in entitled for name in _accounts_behind(part)):
            return False
        needs_proof = part.kind == "Deployment" and (part.key, part.account) not in proven
        return not needs_proof or await _has_pod(client, part)

    return [each for each in suspects if await counts(each)]


async def account_may(client: Client, namespace: str, account: str, action: Object) -> bool:
    """`action` has the fields of a SubjectAccessReview's `resourceAttributes`."""
    spec = {
        "user": f"system:serviceaccount:{namespace}:{account}",
        "groups": [
            "system:authenticated",
            "system:serviceaccounts",
            f"system:serviceaccounts:{namespace}",
        ],
        "resourceAttributes": action,
    }
    return bool((await client.create(ACCESS_REVIEW, {"spec": spec}))["status"]["allowed"])


def _accounts_behind(part: VolcanoObject) -> Sequence[str]:
    """A Lease does not say who holds it. Volcano's chart names accounts as it does Deployments."""
    if part.namespace == _ADMINISTRATORS_NAMESPACE:
        return ()
    if part.account:
        return (part.account,)
    return _DEPLOYMENT_NAMES if part.namespace == _USUAL_NAMESPACE else ()


async def _has_volcanos_rights(client: Client, namespace: str, account: str) -> bool:
    may = partial(account_may, client, namespace, account)
    return await may(_KEEPS_QUEUES) and (await may(_BINDS_PODS) or await may(_CREATES_PODS))


async def _has_pod(client: Client, deployment: VolcanoObject) -> bool:
    """A Deployment can name any account. Only a pod shows that admission let it be used."""
    of_account = f"spec.serviceAccountName={deployment.account}"
    return any(
        matches(deployment.selector, pod["metadata"].get("labels", {})) and not is_finished(pod)
        for pod in await client.list(kinds.POD, deployment.namespace, fieldSelector=of_account)
    )


def _running(kind: str, body: Object, pod: Object) -> VolcanoObject | None:
    # Maar's image can be put into Volcano's own Deployment.
    if "maar" in _programs(pod):
        return None
    return VolcanoObject(kind, key_of(body), pod.get("serviceAccountName") or "default")


def _programs(pod: Object) -> set[str]:
    """The bare names of the containers' images and commands."""
    return {
        re.split("[:@]", PurePosixPath(path).name)[0]
        for container in pod["containers"]
        for path in (container.get("image", ""), *container.get("command", ())[:1])
    }
