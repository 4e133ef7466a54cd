"""Direct callers, namesakes of Volcano, an upgrade and an outage.

It stops the webhook for good, so this file's name must sort last in its folder.
"""

import base64
import json
import ssl
from contextlib import closing
from functools import partial
from http.client import HTTPSConnection
from urllib.parse import urlsplit

import pytest

from maar.api import keys, kinds
from maar.api.kinds import Kind, key_of
from maar.doctor.admission import check_webhooks
from maar.doctor.findings import ADMISSION_API
from maar.kube.errors import ApiError, ForbiddenError, InvalidError, UnavailableError
from maar.kube.volcano import running_volcano
from maar.local.children import LOOPBACK
from maar.local.cluster import NAMESPACE
from maar.webhooks.trust import CONFIGURATIONS
from tests.support import volcano, workflows
from tests.support.actions import create_namespace
from tests.support.admission import (
    WEBHOOK,
    admits_jobs,
    install_chart,
    refusal,
)
from tests.support.networks import hypernode
from tests.support.objects import job, namespace_queue, pod, pod_group, queue
from tests.support.tenant_admission import (
    EVERYTHING,
    RUNNING,
    SCHEDULERS_OWN,
    TEAM,
    account,
    annotate,
    annotated,
    budget,
    doctor,
)
from tests.support.waiting import wait_until

BINDING = Kind(
    ADMISSION_API, "ValidatingAdmissionPolicyBinding", "validatingadmissionpolicybindings", False
)


def urls(admin):
    hooks = (hook for kind in CONFIGURATIONS for hook in admin.get(kind, WEBHOOK)["webhooks"])
    return {hook["name"]: urlsplit(hook["clientConfig"]["url"]) for hook in hooks}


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
