"""What admission accepts with a warning."""

import pytest

from maar.api import keys, kinds
from maar.api.kinds import key_of
from maar.doctor.features import check_features
from tests.support import volcano
from tests.support.admission import (
    with_container,
)
from tests.support.objects import job, pod, pod_group, queue, task
from tests.support.tenant_admission import (
    OTHER,
    TEAM,
    annotated,
    budget,
    doctor,
)
from tests.support.waiting import wait_until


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
