"""The parts of PodGroups and pods that only a scheduler may write."""

import json
from functools import partial

import pytest

from maar.api import cards, keys, kinds
from maar.api.kinds import key_of
from maar.kube.errors import ForbiddenError
from tests.support.admission import (
    manifest,
)
from tests.support.objects import pod, pod_group
from tests.support.tenant_admission import (
    EVERYTHING,
    RUNNING,
    SCHEDULERS_OWN,
    TEAM,
    account,
    annotate,
    annotated,
)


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
