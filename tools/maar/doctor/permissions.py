"""Asks the API server whether Maar's ServiceAccounts may do their work."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from typing import NamedTuple

from maar.api.crds import definitions
from maar.api.kinds import CRD, SCHEDULER_CONFIG, key_of, split_key
from maar.doctor.findings import Component, Finding, Install, components
from maar.kube.volcano_components import LEASE_NAMES, account_may
from maar.snapshot.snapshot import KINDS
from maar.webhooks.trust import CONFIGURATIONS

_READ = "list watch"
_LEASES = "leases.coordination.k8s.io"
_CLAIMS = "resourceclaims.resource.k8s.io"


class _Need(NamedTuple):
    verbs: str
    resources: str
    """Each as `plural.group/subresource`."""
    namespace: str = ""
    name: str = ""


_BOTH = (
    _Need(_READ, "deployments.apps queues.scheduling.volcano.sh schedulerconfigs.maar.dev"),
    _Need("get", "queues.scheduling.volcano.sh"),
    _Need(_READ, "namespacequeues.scheduling.volcano.sh"),
    _Need(_READ, "hypernodes.topology.volcano.sh"),
    _Need("list", "pods nodes"),
    _Need("create", "subjectaccessreviews.authorization.k8s.io"),
    *(_Need(_READ, _LEASES, name=name) for name in LEASE_NAMES),
)
_OPERATOR = (
    _Need("get watch create patch delete", "pods"),
    _Need("create", "pods/binding pods/eviction events schedulerconfigs.maar.dev"),
    _Need("patch", "pods/status queues.scheduling.volcano.sh/status"),
    _Need("patch", "schedulerconfigs.maar.dev/status"),
    _Need(f"{_READ} create patch delete", "runtimehistories.maar.dev"),
    _Need("get watch", "nodes"),
    _Need(f"get {_READ} create patch delete", "nodefailurehistories.maar.dev"),
    _Need(_READ, "namespaces resourcequotas poddisruptionbudgets.policy"),
    _Need(_READ, "limitranges runtimeclasses.node.k8s.io numatopologies.nodeinfo.volcano.sh"),
    _Need(_READ, "priorityclasses.scheduling.k8s.io storageclasses.storage.k8s.io"),
    _Need(_READ, "csinodes.storage.k8s.io csidrivers.storage.k8s.io"),
    _Need(_READ, "csistoragecapacities.storage.k8s.io volumeattachments.storage.k8s.io"),
    _Need(f"{_READ} patch", "persistentvolumes persistentvolumeclaims"),
    _Need("get create", "persistentvolumeclaims"),
    _Need(_READ, "deviceclasses.resource.k8s.io devicetaintrules.resource.k8s.io"),
    _Need(_READ, "resourceslices.resource.k8s.io resourceclaimtemplates.resource.k8s.io"),
    _Need(f"get {_READ} create update delete", _CLAIMS),
    _Need("update", f"{_CLAIMS}/status {_CLAIMS}/binding"),
    _Need(f"get {_READ}", "replicasets.apps statefulsets.apps daemonsets.apps jobs.batch"),
    _Need(f"get {_READ}", "podgroups.scheduling.k8s.io workloads.scheduling.k8s.io"),
    _Need(f"get {_READ}", "podgroups.scheduling.x-k8s.io jobsets.jobset.x-k8s.io"),
    _Need(f"get {_READ}", "leaderworkersets.leaderworkerset.x-k8s.io"),
    _Need("patch", "podgroups.scheduling.k8s.io/status podgroups.scheduling.x-k8s.io/status"),
    _Need(f"get {_READ} patch delete", "jobs.batch.volcano.sh"),
    _Need("update", "jobs.batch.volcano.sh/status jobs.batch.volcano.sh/finalizers"),
    _Need("create", "jobs.batch.volcano.sh"),
    _Need(f"get {_READ}", "cronjobs.batch.volcano.sh"),
    _Need("update", "cronjobs.batch.volcano.sh/status cronjobs.batch.volcano.sh/finalizers"),
    _Need(f"get {_READ} patch", "jobflows.flow.volcano.sh"),
    _Need("update", "jobflows.flow.volcano.sh/status jobflows.flow.volcano.sh/finalizers"),
    _Need(_READ, "jobtemplates.flow.volcano.sh"),
    _Need("patch", "jobtemplates.flow.volcano.sh/status"),
    _Need(f"get {_READ} create patch delete", "podgroups.scheduling.volcano.sh"),
    _Need("create patch", "queues.scheduling.volcano.sh"),
    _Need("patch", "namespacequeues.scheduling.volcano.sh/status"),
    _Need("create patch delete", "hypernodes.topology.volcano.sh"),
    _Need("patch", "hypernodes.topology.volcano.sh/status"),
    _Need(_READ, "nodereservations.maar.dev"),
    _Need("patch", "nodereservations.maar.dev/status"),
    _Need(f"{_READ} delete", "commands.bus.volcano.sh"),
    _Need("get create patch delete", "configmaps secrets"),
    _Need(_READ, "configmaps", name="cluster-autoscaler-status"),
    _Need("get create delete", "services networkpolicies.networking.k8s.io"),
)


async def check_permissions(install: Install) -> AsyncIterator[Finding]:
    for found, needs in (
        (install.operators, _operator_needs),
        (install.webhooks, _webhook_needs),
        (await components(install.client, "explainer"), _explainer_needs),
        (await components(install.client, "history"), _history_needs),
    ):
        for component in found:
            for need in needs(component):
                for resource in need.resources.split():
                    if denied := await _denied(install, component, need, resource):
                        yield Finding(
                            f"the ServiceAccount {component.namespace}/{component.account} may not "
                            f"{', '.join(denied)} {f'{resource} {need.name}'.strip()}: "
                            "restore the chart's roles with `helm upgrade`"
                        )


def _operator_needs(operator: Component) -> Iterator[_Need]:
    yield from (*_BOTH, *_OPERATOR)
    for namespace, name in operator.leases:
        yield _Need("get update", _LEASES, namespace, name)
    for namespace in {namespace for namespace, _ in operator.leases}:
        yield _Need("create", _LEASES, namespace)
    for key in operator.flags("--controller-configmap"):
        yield _Need(_READ, "configmaps", name=split_key(key)[1])
    if "--enable-metrics" in operator.arguments:
        yield _Need("create", "tokenreviews.authentication.k8s.io")
    if "--no-apply-crds" not in operator.arguments:
        for name in map(key_of, definitions()):
            yield _Need("get create patch", CRD.group_resource, name=name)


def _explainer_needs(_: Component) -> Iterator[_Need]:
    for kind in (*KINDS, SCHEDULER_CONFIG):
        if kind is not CRD:
            yield _Need("list", kind.group_resource)
    for queries in ("explainqueries.maar.dev", "queuequeries.maar.dev"):
        yield _Need(f"{_READ} patch delete", queries)
        yield _Need("patch", f"{queries}/status")


def _webhook_needs(webhook: Component) -> Iterator[_Need]:
    name = webhook.flag("--name")
    yield from _BOTH
    yield _Need("get", "namespaces jobtemplates.flow.volcano.sh")
    yield _Need(_READ, "poddisruptionbudgets.policy deviceclasses.resource.k8s.io")
    yield _Need("watch", "nodes")
    yield _Need("create", "podtemplates", webhook.namespace)
    yield _Need("get create patch update", "secrets", webhook.namespace, name)
    for kind in CONFIGURATIONS:
        yield _Need(f"get {_READ} patch", kind.group_resource, name=name)


def _history_needs(_: Component) -> Iterator[_Need]:
    yield _Need(_READ, "pods nodes jobs.batch.volcano.sh podgroups.scheduling.volcano.sh")
    for queries in ("historyqueries.maar.dev", "clusterhistoryqueries.maar.dev"):
        yield _Need(f"{_READ} patch delete", queries)
        yield _Need("patch", f"{queries}/status")


async def _denied(install: Install, component: Component, need: _Need, resource: str) -> list[str]:
    whole, _, subresource = resource.partition("/")
    plural, _, group = whole.partition(".")
    target = {"group": group, "resource": plural, "subresource": subresource}
    target |= {"namespace": need.namespace, "name": need.name}
    verbs = need.verbs.split()
    answers = await asyncio.gather(
        *(
            account_may(
                install.client, component.namespace, component.account, target | {"verb": verb}
            )
            for verb in verbs
        )
    )
    return [verb for verb, allowed in zip(verbs, answers, strict=True) if not allowed]
