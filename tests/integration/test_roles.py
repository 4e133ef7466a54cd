"""Who may do what, as the API server's authorizer answers."""

import pytest

from maar.api.kinds import WORKFLOWS, Kind
from maar.local.cluster import NAMESPACE, RELEASE
from tests.support.chart import render
from tests.support.waiting import wait_until

RBAC = "rbac.authorization.k8s.io"
REVIEW = Kind("authorization.k8s.io/v1", "SubjectAccessReview", "subjectaccessreviews", False)
BINDING = Kind(f"{RBAC}/v1", "RoleBinding", "rolebindings")
CLUSTER_BINDING = Kind(f"{RBAC}/v1", "ClusterRoleBinding", "clusterrolebindings", False)

JOBS, COMMANDS = "jobs.batch.volcano.sh", "commands.bus.volcano.sh"
GROUPS, QUEUES = "podgroups.scheduling.volcano.sh", "queues.scheduling.volcano.sh"
SETTINGS = "schedulerconfigs.maar.dev"
HOOKS = "validatingwebhookconfigurations.admissionregistration.k8s.io"


def may(kube, user, request, namespace=""):
    """`request` reads `verb resource.group/subresource name`. The last two may be left out."""
    verb, what, *name = request.split()
    what, _, subresource = what.partition("/")
    resource, _, group = what.partition(".")
    attributes = {"verb": verb, "resource": resource, "group": group, "subresource": subresource}
    attributes |= {"namespace": namespace, "name": "".join(name)}
    review = kube.create(REVIEW, {"spec": {"user": user, "resourceAttributes": attributes}})
    return review["status"]["allowed"]


def binding(user, role, **metadata):
    return {
        "metadata": {"name": user, **metadata},
        "roleRef": {"apiGroup": RBAC, "kind": "ClusterRole", "name": role},
        "subjects": [{"kind": "User", "name": user}],
    }


@pytest.mark.parametrize(("role", "writes"), [("view", False), ("edit", True), ("admin", True)])
def test_a_built_in_role_covers_work_in_its_own_namespace(cluster, namespace, role, writes):
    kube, user = cluster.kube, f"tenant-{role}"
    kube.create(BINDING, binding(user, role, namespace=namespace))
    wait_until(lambda: may(kube, user, f"list {JOBS}", namespace))
    workflows = [kind.group_resource for kind in WORKFLOWS]
    for resource in (JOBS, GROUPS, COMMANDS, *workflows):
        assert may(kube, user, f"watch {resource}", namespace)
        assert not may(kube, user, f"get {resource}", "default")
        for verb in ("create", "patch", "delete"):
            assert may(kube, user, f"{verb} {resource}", namespace) == writes
    for resource in (JOBS, *workflows):
        assert not may(kube, user, f"update {resource}/status", namespace)
    assert not may(kube, user, "update resourceclaims.resource.k8s.io/status", namespace)


@pytest.mark.parametrize(("role", "writes"), [("admin", False), (f"{RELEASE}-manage", True)])
def test_queues_and_settings_need_a_role_of_their_own(cluster, role, writes):
    kube, user = cluster.kube, f"everywhere-{role}"
    kube.create(CLUSTER_BINDING, binding(user, role))
    try:
        wait_until(lambda: may(kube, user, f"list {QUEUES}"))
        for request in (f"update {QUEUES}", f"create {QUEUES}", f"patch {SETTINGS}"):
            assert may(kube, user, request) == writes
    finally:
        kube.delete(CLUSTER_BINDING, user)


def test_aggregation_can_be_turned_off(cluster):
    assert "aggregate-to" not in str(render(cluster.kube, aggregateRoles=False))


@pytest.mark.parametrize(
    ("component", "allowed", "denied"),
    [
        (
            "operator",
            [
                "create pods/binding",
                "get nodes",
                "get nodefailurehistories.maar.dev",
                "update leases.coordination.k8s.io maar-operator",
                "update resourceclaims.resource.k8s.io/binding",
                "watch workloads.scheduling.k8s.io",
                "patch podgroups.scheduling.k8s.io/status",
            ],
            [
                "list secrets",
                "watch secrets",
                "create pods/exec",
                "create serviceaccounts/token",
                "patch nodes",
                "patch podgroups.scheduling.k8s.io",
                "patch jobsets.jobset.x-k8s.io",
                "update resourceslices.resource.k8s.io",
                "create resourceclaimtemplates.resource.k8s.io",
                "arbitrary-node:update resourceclaims.resource.k8s.io/driver",
                f"create rolebindings.{RBAC}",
                f"patch {HOOKS} {RELEASE}-webhook",
                f"patch {SETTINGS}",
                f"delete {QUEUES}",
                "update leases.coordination.k8s.io other",
                "patch customresourcedefinitions.apiextensions.k8s.io others.example.com",
                f"delete customresourcedefinitions.apiextensions.k8s.io {JOBS}",
            ],
        ),
        (
            "webhook",
            [f"get secrets {RELEASE}-webhook", f"patch {HOOKS} {RELEASE}-webhook"],
            [
                "get secrets other",
                "list secrets",
                "get pods",
                "create pods",
                f"get {JOBS}",
                f"patch {QUEUES}",
                f"patch {HOOKS} other",
            ],
        ),
    ],
    ids=["operator", "webhook"],
)
def test_a_component_may_do_its_work_and_no_more(cluster, component, allowed, denied):
    user = f"system:serviceaccount:{NAMESPACE}:{RELEASE}-{component}"
    assert [
        each for each in allowed + denied if may(cluster.kube, user, each, NAMESPACE)
    ] == allowed


def test_no_role_has_a_wildcard_or_a_verb_that_gains_rights(cluster):
    rules = [rule for body in render(cluster.kube).values() for rule in body.get("rules", ())]
    words = {word for rule in rules for values in rule.values() for word in values}
    assert "create" in words
    assert not words & {"*", "escalate", "bind", "impersonate"}
