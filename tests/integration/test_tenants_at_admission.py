"""What a tenant with the role `edit` can and cannot get past the API server and the webhook."""

import base64
import json
import ssl
import subprocess
from contextlib import closing
from functools import partial
from http.client import HTTPSConnection
from urllib.parse import urlsplit

import pytest

from maar.api import cards, keys, kinds
from maar.api.kinds import Kind, key_of
from maar.doctor.admission import check_webhooks
from maar.doctor.features import check_features
from maar.doctor.findings import ADMISSION_API, Install, components
from maar.kube.errors import ApiError, ForbiddenError, InvalidError, UnavailableError
from maar.kube.volcano import running_volcano
from maar.local.children import LOOPBACK
from maar.local.cluster import NAMESPACE
from maar.local.controlplane import ControlPlane
from maar.webhooks.trust import CONFIGURATIONS
from tests.support import volcano, workflows
from tests.support.actions import backdate_crds, create_namespace
from tests.support.admission import (
    WEBHOOK,
    admits_jobs,
    assert_faults,
    install_chart,
    manifest,
    refusal,
    start_admission,
    with_container,
)
from tests.support.networks import hypernode
from tests.support.objects import job, namespace_queue, pod, pod_group, queue, task, template
from tests.support.waiting import once_accepted, wait_until

TEAM, OTHER = "team", "other"
BINDING = Kind(
    ADMISSION_API, "ValidatingAdmissionPolicyBinding", "validatingadmissionpolicybindings", False
)
RUNNING = {"phase": "Running", "running": 1}
SCHEDULERS_OWN = dict.fromkeys(keys.SCHEDULERS_OWN, "the scheduler's")
EVERYTHING = [("*", "*", "*")]


@pytest.fixture(scope="module")
def plane(tools, tmp_path_factory):
    """The chart and the webhook, with Kubernetes' controllers for the roles and the budgets."""
    with ControlPlane(tmp_path_factory.mktemp("tenants"), tools, controllers=True) as plane:
        backdate_crds(plane.kube)
        start_admission(plane)
        for name in (TEAM, OTHER):
            plane.kube.create(kinds.NAMESPACE, {"metadata": {"name": name}})
            wait_until(partial(plane.kube.get, kinds.SERVICE_ACCOUNT, f"{name}/default"))
        yield plane


@pytest.fixture(scope="module")
def admin(plane):
    return plane.kube


@pytest.fixture(scope="module")
def tenant(plane, admin):
    admin.kubectl("create", "rolebinding", "ada", "--clusterrole=edit", "--user=ada", "-n", TEAM)
    tenant = plane.as_user("ada")
    once_accepted(lambda: tenant.create(kinds.JOB, job("a", TEAM), dryRun="All"), ForbiddenError)
    return tenant


@pytest.fixture(scope="module")
def scheduler(plane):
    return plane.as_service_account(NAMESPACE, "maar-operator")


@pytest.fixture(scope="module")
def send(plane):
    """With kubectl, as `user`. Returns the warnings, and any refusal."""

    def send(user, kind, body, *verb):
        command = [plane.tools["kubectl"], *(verb or ["create", "--dry-run=server"]), "-f-"]
        text = manifest(kind, body)
        return subprocess.run(
            command, input=text, env=user.environment, capture_output=True, text=True
        ).stderr

    return send


def annotated(body, annotations):
    return body | {"metadata": body["metadata"] | {"annotations": annotations}}


def annotate(user, kind, key, annotations):
    return user.patch(kind, key, {"metadata": {"annotations": annotations}})


def account(plane, name, rights, **options):
    namespace = create_namespace(plane.kube)
    volcano.create_account(plane.kube, namespace, name, rights, **options)
    return namespace, plane.as_service_account(namespace, name)


def urls(admin):
    hooks = (hook for kind in CONFIGURATIONS for hook in admin.get(kind, WEBHOOK)["webhooks"])
    return {hook["name"]: urlsplit(hook["clientConfig"]["url"]) for hook in hooks}


def doctor(admin, check):
    async def run():
        install = Install(admin.client, [], await components(admin.client, "webhook"), [])
        return "\n".join([each.text async for each in check(install)])

    return admin.run(run())


def test_a_new_group_loses_the_status_that_a_tenant_gave_it(tenant):
    body = annotated(pod_group("eager", TEAM), SCHEDULERS_OWN | {"mine": "kept"})
    stored = tenant.create(kinds.POD_GROUP, body | {"status": {"phase": "Inqueue"}})
    assert "status" not in stored
    assert stored["metadata"]["annotations"] == {"mine": "kept", keys.SUBMITTER: "ada"}
    assert "status" not in tenant.patch(kinds.POD_GROUP, key_of(stored), {"status": RUNNING})


def test_every_way_to_write_a_group_keeps_the_schedulers_part(tenant, scheduler):
    body, key = pod_group("kept", TEAM), f"{TEAM}/kept"
    tenant.create(kinds.POD_GROUP, body)
    scheduler.patch(kinds.POD_GROUP, key, annotated(body, SCHEDULERS_OWN) | {"status": RUNNING})
    forged = annotated(body, dict.fromkeys(SCHEDULERS_OWN, "mine")) | {"status": {"running": 9}}
    resized = manifest(kinds.POD_GROUP, pod_group("kept", TEAM, min_member=3))
    for write in (
        lambda: tenant.patch(kinds.POD_GROUP, key, forged),
        lambda: tenant.patch(kinds.POD_GROUP, key, {"status": None}),
        lambda: annotate(tenant, kinds.POD_GROUP, key, None),
        lambda: tenant.apply(kinds.POD_GROUP, forged),
        lambda: tenant.kubectl("replace", "-f-", stdin=resized),
    ):
        write()
        stored = tenant.get(kinds.POD_GROUP, key)
        assert stored["status"] == RUNNING
        assert stored["metadata"]["annotations"] == SCHEDULERS_OWN | {keys.SUBMITTER: "ada"}
    assert stored["spec"]["minMember"] == 3


@pytest.mark.parametrize("everywhere", [True, False], ids=["cluster-wide", "in its namespace"])
def test_only_the_right_to_bind_everywhere_makes_a_scheduler(plane, everywhere):
    namespace, user = account(plane, "other-scheduler", EVERYTHING, everywhere=everywhere)
    stored = user.create(kinds.POD_GROUP, pod_group("g", namespace) | {"status": RUNNING})
    assert ("status" in stored) is everywhere
    key = key_of(user.create(kinds.POD, pod("p", namespace)))
    record = partial(annotate, user, kinds.POD, key, {keys.ADMISSION: "x"})
    if everywhere:
        record()
    else:
        with pytest.raises(ForbiddenError):
            record()


def test_a_tenant_cannot_add_change_or_remove_a_pods_record(tenant, scheduler):
    stored = tenant.create(kinds.POD, pod("recorded", TEAM, group="g"))
    key, record = key_of(stored), json.dumps({"uid": stored["metadata"]["uid"]})
    with pytest.raises(ForbiddenError, match="scheduler's record"):
        annotate(tenant, kinds.POD, key, {keys.ADMISSION: record})
    binding = {"metadata": {"name": "recorded", "annotations": {keys.ADMISSION: record}}}
    path = f"/api/v1/namespaces/{TEAM}/pods/recorded/binding"
    scheduler.run(scheduler.client.send("POST", path, binding | {"target": {"name": "n"}}))
    for change in ({keys.ADMISSION: "{}"}, {keys.ADMISSION: None}, None):
        with pytest.raises(ForbiddenError, match="scheduler's record"):
            annotate(tenant, kinds.POD, key, change)
    # The record decides where it is charged, so the rest is the tenant's.
    annotate(tenant, kinds.POD, key, {keys.GROUP_NAME: "another", "note": "a"})


def test_only_a_scheduler_or_a_device_plugin_names_a_pods_cards(plane, admin, tenant, scheduler):
    named = {cards.TO_ALLOCATE: "GPU-0,NVIDIA,1000,0:"}
    for user in (tenant, scheduler):
        with pytest.raises(ForbiddenError, match="scheduler chooses a pod's cards"):
            user.create(kinds.POD, pod("forged", TEAM, annotations=named))
    key = key_of(tenant.create(kinds.POD, pod("copy", TEAM, annotations={cards.TO_ALLOCATE: ";"})))
    annotate(scheduler, kinds.POD, key, named)
    for change in ({cards.NODE: "n"}, {cards.BIND_PHASE: "success"}, {cards.GPU_INDEX: "1"}, None):
        with pytest.raises(ForbiddenError, match="from the scheduler to the device plugin"):
            annotate(tenant, kinds.POD, key, change)
    annotate(tenant, kinds.POD, key, {"note": "a"})
    _, plugin = account(plane, "device-plugin", [("patch", "", "pods")], everywhere=True)
    annotate(plugin, kinds.POD, key, {cards.TO_ALLOCATE: "", cards.BIND_PHASE: "success"})


PODS = {
    "bound": ({"group": "g", "nodeName": "n"}, False),
    "copied": ({"group": "g", "nodeName": "n", "annotations": {keys.ADMISSION: "{}"}}, False),
    "waiting": ({"group": "g"}, True),
    "foreign": ({"group": "g", "nodeName": "n", "schedulerName": "default-scheduler"}, True),
}


@pytest.mark.parametrize("name", PODS)
def test_a_bound_pod_without_a_record_keeps_its_group(tenant, name):
    options, may_move = PODS[name]
    key = key_of(tenant.create(kinds.POD, pod(name, TEAM, **options)))
    for group in ("another", None):
        move = partial(annotate, tenant, kinds.POD, key, {keys.GROUP_NAME: group})
        if may_move:
            move()
        else:
            with pytest.raises(ForbiddenError, match="group-name cannot change"):
                move()


def test_a_bound_pod_can_be_given_its_first_group(tenant):
    key = key_of(tenant.create(kinds.POD, pod("loose", TEAM, nodeName="n")))
    annotate(tenant, kinds.POD, key, {keys.GROUP_NAME: "g"})


def test_a_tenant_cannot_close_a_queue(tenant):
    target = {"apiVersion": kinds.QUEUE.api_version, "kind": "Queue", "name": "default", "uid": ""}
    body = {"metadata": {"name": "c", "namespace": TEAM}, "action": "CloseQueue", "target": target}
    with pytest.raises(ForbiddenError, match='"ada" may not update queue "default"'):
        tenant.create(kinds.COMMAND, body)


def test_a_parents_namespaces_hold_for_its_children(admin, tenant, send):
    admin.create(kinds.QUEUE, annotated(queue("theirs"), {keys.ALLOWED_NAMESPACES: OTHER}))
    admin.create(kinds.QUEUE, queue("their-lab", parent="theirs"))
    for kind, build in ((kinds.JOB, job), (kinds.POD_GROUP, pod_group)):
        faults = refusal(tenant.create, kind, build("a", TEAM, queue="their-lab"))
        assert_faults(faults, {"spec.queue": 'annotation of queue "theirs" above it'})
        admin.create(kind, build("a", OTHER, queue="their-lab"), dryRun="All")
    assert "their-lab" not in send(tenant, kinds.JOB, job("a", TEAM, queue="theirs"))
    assert "may use their-lab" in send(admin, kinds.JOB, job("a", OTHER, queue="theirs"))


def test_a_queue_and_its_parents_limit_priority_classes(admin, tenant):
    listed = {keys.ALLOWED_PRIORITY_CLASSES: "low, system-cluster-critical"}
    admin.create(kinds.QUEUE, annotated(queue("modest"), listed))
    admin.create(kinds.QUEUE, queue("modest-lab", parent="modest"))
    refused = {"spec.priorityClassName": 'annotation of queue "modest" above it'}
    high = {"spec": {"priorityClassName": "high"}}
    for kind, build in ((kinds.JOB, job), (kinds.POD_GROUP, pod_group)):
        make = partial(build, "ranked", TEAM, queue="modest-lab")
        assert_faults(refusal(tenant.create, kind, make(priorityClassName="high")), refused)
        key = key_of(tenant.create(kind, make(priorityClassName="low")))
        assert_faults(refusal(tenant.patch, kind, key, high), refused)
        tenant.patch(kind, key, {"spec": {"priorityClassName": "system-cluster-critical"}})

    tasks = [task(pod_template=template(priorityClassName="high"))]
    faults = refusal(tenant.create, kinds.JOB, job("a", TEAM, queue="modest-lab", tasks=tasks))
    assert_faults(faults, {"spec.tasks[0].template.spec.priorityClassName": '"high"'})
    key = key_of(tenant.create(kinds.POD_GROUP, pod_group("mover", TEAM, **high["spec"])))
    move = {"spec": {"queue": "modest-lab"}}
    assert_faults(refusal(tenant.patch, kinds.POD_GROUP, key, move), refused)

    # What is inside can still be resized once its class is no longer allowed.
    annotate(admin, kinds.QUEUE, "modest", {keys.ALLOWED_PRIORITY_CLASSES: ""})
    tenant.patch(kinds.POD_GROUP, f"{TEAM}/ranked", {"spec": {"minMember": 2}})


def test_a_system_class_is_for_kube_system(admin, tenant):
    critical = partial(job, "a", priorityClassName="system-node-critical")
    faults = refusal(tenant.create, kinds.JOB, critical(TEAM))
    assert_faults(faults, {"spec.priorityClassName": keys.ALLOWED_PRIORITY_CLASSES})
    admin.create(kinds.JOB, critical("kube-system"), dryRun="All")


@pytest.mark.parametrize(
    ("key", "good", "bad"),
    [
        (keys.ALLOWED_PRIORITY_CLASSES, "low, a.b", "low;high"),
        (keys.UNPREEMPTABLE_BORROWING, "false", "no"),
    ],
)
def test_a_change_to_a_queues_annotation_alone_is_checked(admin, key, good, bad):
    admin.apply(kinds.QUEUE, queue("marked"))
    annotate(admin, kinds.QUEUE, "marked", {key: good})
    faults = refusal(annotate, admin, kinds.QUEUE, "marked", {key: bad})
    assert_faults(faults, {f"metadata.annotations[{key}]": bad})


@pytest.mark.parametrize(
    ("phase", "state", "warns"),
    [("Running", "Open", True), ("Inqueue", "Open", False), ("Running", "Closing", False)],
)
def test_moving_a_running_group_draws_a_warning(admin, tenant, send, phase, state, warns):
    name = f"{phase}-{state}".lower()
    admin.create(kinds.QUEUE, queue(name))
    admin.create(kinds.POD_GROUP, pod_group(name, TEAM, queue=name) | {"status": {"phase": phase}})
    admin.patch(kinds.QUEUE, name, {"status": {"state": state}}, subresource="status")
    said = send(tenant, kinds.POD_GROUP, pod_group(name, TEAM, queue="default"), "replace")
    warning = f'the gang stays in queue "{name}" until its last pod has left its node'
    assert said == (f"Warning: spec.queue: {warning}\n" if warns else "")


def budget(name, namespace, job_name, **spec):
    selector = {"matchLabels": {keys.JOB_NAME: job_name}}
    return {
        "metadata": {"name": name, "namespace": namespace},
        "spec": {"selector": selector, **spec},
    }


def test_a_budget_that_kubernetes_cannot_compute_is_warned_of(admin, tenant, send):
    stored = tenant.create(kinds.JOB, job("guarded", TEAM))
    member = pod("guarded-worker-0", TEAM, labels={keys.JOB_NAME: "guarded"})
    member["metadata"] |= volcano.owned_by(stored, "guarded-worker-0")
    admin.create(kinds.POD, member)
    specs = {
        "most": {"maxUnavailable": 1},
        "half": {"minAvailable": "50%"},
        "one": {"minAvailable": 1},
    }
    admin.create(kinds.DISRUPTION_BUDGET, budget("elsewhere", OTHER, "guarded", maxUnavailable=1))
    for name, spec in specs.items():
        tenant.create(kinds.DISRUPTION_BUDGET, budget(name, TEAM, "guarded", **spec))

    def fails(name):
        status = tenant.get(kinds.DISRUPTION_BUDGET, f"{TEAM}/{name}")["status"]
        return status["conditions"][0]["reason"] == "SyncFailed"

    wait_until(lambda: [name for name in specs if fails(name)] == ["most", "half"])
    found = doctor(admin, check_features)
    tenant.delete(kinds.JOB, key_of(stored))
    for text in (found, send(tenant, kinds.JOB, job("guarded", TEAM))):
        assert '"most" (maxUnavailable: 1)' in text
        assert '"half" (minAvailable: 50%)' in text
        assert text.count("whole number as minAvailable instead") == 2
    assert send(tenant, kinds.JOB, job("unguarded", TEAM)) == ""


def test_admission_and_doctor_say_the_same_of_an_ignored_feature(admin, tenant, send):
    shared = with_container(resources={"limits": {"volcano.sh/vgpu-memory": 1}})
    tiers = [{"plugins": [{"name": "drf", "enableBestNode": True}]}]
    zone = {keys.REVOCABLE_ZONE: "*"}
    said = [
        send(tenant, kinds.JOB, job("vgpu", TEAM, tasks=[task(pod_template=shared)]), "create"),
        send(tenant, kinds.POD_GROUP, annotated(pod_group("revocable", TEAM), zone), "create"),
        send(admin, kinds.QUEUE, queue("far", extendClusters=[{"name": "b"}]), "create"),
        send(
            admin,
            kinds.SCHEDULER_CONFIG,
            {"metadata": {"name": "default"}, "spec": {"tiers": tiers}},
            "create",
        ),
    ]
    tenant.create_all(kinds.POD, [pod(name, TEAM, annotations=zone) for name in ("z1", "z2")])
    found = doctor(admin, check_features)
    for text in said:
        [warning] = text.splitlines()
        assert warning.removeprefix("Warning: ") in found
    assert found.count(f"Pod {TEAM}/z") == 1


def test_a_direct_caller_learns_nothing_of_other_tenants(admin):
    """Each answer stays the same, whichever namespace and user the caller claims."""
    ca = admin.get(kinds.SECRET, f"{NAMESPACE}/{WEBHOOK}")["data"]["ca.crt"]
    tls = ssl.create_default_context(cadata=base64.b64decode(ca).decode())
    hooks = urls(admin)
    port = hooks["validate.jobs.maar.dev"].port

    def post(path, body, namespace="", user=""):
        request = {"uid": "1", "operation": "CREATE", "namespace": namespace, "object": body}
        review = {"request": request | {"userInfo": {"username": user, "groups": [user]}}}
        with closing(HTTPSConnection(LOOPBACK, port, context=tls, timeout=60)) as connection:
            connection.request("POST", path, json.dumps(review))
            response = connection.getresponse()
            return response.status, response.read().decode()

    secretive = create_namespace(admin)
    annotate(admin, kinds.NAMESPACE, secretive, {keys.QUEUE_NAME: "hidden-lab"})
    admin.create(kinds.QUEUE, annotated(queue("closed"), {keys.ALLOWED_NAMESPACES: secretive}))
    admin.create(kinds.QUEUE, queue("hidden-lab", parent="closed"))
    admin.create(kinds.DISRUPTION_BUDGET, budget("hidden", secretive, "a", maxUnavailable=1))
    target = {"apiVersion": kinds.QUEUE.api_version, "kind": "Queue", "name": "closed", "uid": ""}
    samples = {
        "jobs": partial(job, "a", queue="closed"),
        "cronjobs": partial(
            workflows.cron_job, "a", "@daily", job=workflows.job_spec(queue="closed")
        ),
        "jobflows": lambda namespace: workflows.flow("a", workflows.step("a"), namespace=namespace),
        "jobtemplates": partial(workflows.template, "a", queue="closed"),
        "podgroups": partial(pod_group, "a"),
        "queues": lambda _: queue("a", parent="closed", deserved={"cpu": 1}),
        "commands": lambda _: {"action": "CloseQueue", "target": target},
        "namespacequeues": partial(namespace_queue, "a", parent="cluster/closed"),
        "pods": partial(pod, "a"),
        "hypernodes": lambda _: hypernode("a", 1, nodes=["n"]),
        "schedulerconfigs": lambda _: {"metadata": {"name": "default"}},
    }
    private = []
    for path in {url.path for url in hooks.values()}:
        resource, verb, *token = path.split("/")[1:]
        build, bare = samples[resource], f"/{resource}/{verb}"
        if token:
            private.append(token[0])
            for guess in (bare, f"{bare}/{'0' * 32}"):
                assert post(guess, build(secretive), secretive)[0] == 403
        else:
            answer = post(bare, build(secretive), secretive, "system:masters")
            # The hooks that record a submitter give back the name that the caller claimed.
            is_echo = verb == "submitter" or bare == "/jobs/mutate"
            user = "system:masters" if is_echo else "nobody"
            assert answer == post(bare, build("absent"), "absent", user)
            assert answer[0] == 200
            assert "hidden" not in answer[1]
    assert len(set(private)) == 8


def test_a_namesake_makes_maar_stand_by_only_with_volcanos_rights_and_a_pod(plane, admin):
    name = "volcano-scheduler"
    labels = {"app": name}

    def pose(namespace, *, with_pod=True):
        deployment = volcano.scheduler(namespace=namespace)
        # Paused, it makes no pod, as when a policy keeps the tenant from using the account.
        deployment["spec"]["paused"] = True
        admin.create(kinds.DEPLOYMENT, deployment)
        lease = volcano.lease("volcano", seconds=600)
        admin.create(kinds.LEASE, lease | {"metadata": {"name": "volcano", "namespace": namespace}})
        admin.create(kinds.POD, pod("decoy", namespace, labels=labels, nodeName="n"))
        if with_pod:
            admin.create(kinds.POD, pod(name, namespace, labels=labels, serviceAccountName=name))

    # Whoever may create namespaces can have Volcano's, and be its administrator.
    admin.create(kinds.NAMESPACE, {"metadata": {"name": volcano.NAMESPACE}})
    wait_until(lambda: admin.get(kinds.SERVICE_ACCOUNT, f"{volcano.NAMESPACE}/default"))
    volcano.create_account(admin, volcano.NAMESPACE, name, EVERYTHING, everywhere=False)
    pose(volcano.NAMESPACE)
    edits_everywhere = [("create", "", "pods"), ("update", kinds.POD_GROUP.group, "podgroups")]
    pose(account(plane, name, edits_everywhere)[0])
    entitled, _ = account(plane, name, volcano.RIGHTS[name])
    pose(entitled, with_pod=False)
    assert admin.run(running_volcano(admin.client)) == []

    admin.create(kinds.POD, pod(name, entitled, labels=labels, serviceAccountName=name))
    try:
        found = admin.run(running_volcano(admin.client))
        assert list(map(str, found)) == [f"Deployment {entitled}/{name}"]
    finally:
        admin.delete(kinds.DEPLOYMENT, f"{entitled}/{name}")
        wait_until(lambda: admits_jobs(admin))


def test_an_upgrade_keeps_the_tokens_and_the_webhook_follows_new_ones(plane, admin, tenant):
    before = urls(admin)
    port = before["validate.jobs.maar.dev"].port
    names = "--set=operator.extraArgs={--scheduler-name=batch,--scheduler-name,volcano}"
    install_chart(plane, port, names)
    assert urls(admin) == before
    install_chart(plane, port, names, "--set=webhook.pathSeed=another-seed-of-some-length")
    assert urls(admin) != before
    admin.create(kinds.QUEUE, annotated(queue("nobodys"), {keys.ALLOWED_NAMESPACES: ""}))
    assert refusal(tenant.create, kinds.JOB, job("a", TEAM, queue="nobodys"))

    for scheduler_name in ("batch", "volcano"):
        body = pod(
            f"of-{scheduler_name}", TEAM, group="g", nodeName="n", schedulerName=scheduler_name
        )
        key = key_of(tenant.create(kinds.POD, body))
        with pytest.raises(ForbiddenError):
            annotate(tenant, kinds.POD, key, {keys.GROUP_NAME: "another"})


def test_a_look_alike_skips_no_check_and_an_outage_spares_only_schedulers(
    plane, admin, tenant, scheduler
):
    """It stops the webhook, so only tests that need none may follow."""
    name, faulty = "volcano-controllers", partial(job, "faulty", minAvailable=2)
    jobs = ("create", kinds.JOB.group, "jobs")
    _, real = account(plane, name, [jobs, *volcano.RIGHTS[name]])
    _, keeper = account(plane, name, [jobs, volcano.RIGHTS[name][0]])
    home, namesake = account(plane, name, EVERYTHING, everywhere=False)
    for user in (real, keeper, namesake):
        with pytest.raises(InvalidError, match="minAvailable"):
            user.create(kinds.JOB, faulty(home))
    key = key_of(tenant.create(kinds.POD_GROUP, pod_group("outage", TEAM)))

    plane.children["webhook"].stop()
    real.create(kinds.JOB, faulty(home), dryRun="All")
    for user in (keeper, namesake):
        with pytest.raises(UnavailableError):
            user.create(kinds.JOB, job("sound", home))
    patch = {"metadata": {"annotations": SCHEDULERS_OWN}, "status": RUNNING}
    assert scheduler.patch(kinds.POD_GROUP, key, patch)["status"] == RUNNING
    annotate(tenant, kinds.POD_GROUP, key, {"note": "a"})

    # The API server quotes the URL that it cannot reach.
    tokens = {url.path.split("/")[3] for url in urls(admin).values() if url.path.count("/") == 3}
    for write in (
        lambda: tenant.create(kinds.JOB, job("late", TEAM)),
        lambda: tenant.create(kinds.POD_GROUP, pod_group("late", TEAM)),
        lambda: tenant.patch(kinds.POD_GROUP, key, {"status": {"phase": "Inqueue"}}),
        lambda: tenant.create(kinds.QUEUE, queue("late")),
    ):
        with pytest.raises(ApiError) as caught:
            write()
        assert not any(token in str(caught.value) for token in tokens)


def test_doctor_says_when_a_policy_is_not_in_force(admin):
    assert "ValidatingAdmissionPolicy" not in doctor(admin, check_webhooks)
    admin.delete(BINDING, "maar-pods")
    admin.patch(BINDING, "maar-commands", {"spec": {"validationActions": ["Audit"]}})
    found = doctor(admin, check_webhooks)
    assert "maar-pods is missing, so a tenant can move its running pods" in found
    assert "maar-commands does not deny" in found
