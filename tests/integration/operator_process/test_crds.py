"""CRDs that are missing, newer than the operator, or Volcano's."""

import pytest

from maar.api import kinds
from maar.api.crds import REVISION, REVISION_ANNOTATION, definitions
from maar.local.children import LOOPBACK, reserve_port
from tests.support import objects, workflows
from tests.support.actions import backdate_crds
from tests.support.crd_files import volcano_crds, volcano_workflow_crds
from tests.support.operators import probe
from tests.support.waiting import await_crds

NOVEL = {"novel": "kept"}


def install_newer_crds(kube):
    """Each object of their schemas has one more field."""

    def widen(schema):
        for part in schema.values() if isinstance(schema, dict) else ():
            widen(part)
        if isinstance(schema, dict) and "properties" in schema:
            schema["properties"]["novel"] = {"type": "string"}

    for definition in definitions():
        definition["metadata"]["annotations"][REVISION_ANNOTATION] = str(REVISION + 1)
        widen(definition["spec"]["versions"][0]["schema"])
        kube.apply(kinds.CRD, definition)
    await_crds(kube)
    backdate_crds(kube)


def test_after_a_rollback_it_keeps_the_newer_crds_and_their_fields(operators):
    kube = operators.kube
    install_newer_crds(kube)

    def store(kind, body, **status):
        body = kube.create(kind, body | {"spec": body["spec"] | NOVEL})
        part = "" if kind is kinds.POD_GROUP else "status"
        kube.replace(kind, body | {"status": status | NOVEL}, subresource=part)

    def written(kind, key, field):
        operators.wait_until(lambda: field in kube.get(kind, key)["status"])
        body = kube.get(kind, key)
        assert body["spec"]["novel"] == body["status"]["novel"] == "kept"
        return body["status"]

    good = {"generation": 1, "spec": NOVEL, "deleted": {}} | NOVEL
    config = {"metadata": {"name": "default"}, "spec": {}}
    store(kinds.SCHEDULER_CONFIG, config, lastGood=good)
    store(kinds.QUEUE, objects.queue("newer"))
    group = {"metadata": {"name": "g", "namespace": "default"}, "spec": {"minMember": 1}}
    store(kinds.POD_GROUP, group, conditions=[{"type": "Novel", "status": "True"} | NOVEL])
    store(kinds.JOB, objects.job("j", "default"), state=NOVEL)
    operator = operators.start("older")

    written(kinds.QUEUE, "newer", "state")
    assert written(kinds.JOB, "default/j", "conditions")["state"]["novel"] == "kept"
    assert written(kinds.POD_GROUP, "default/g", "phase")["conditions"][0]["novel"] == "kept"
    settings = written(kinds.SCHEDULER_CONFIG, "default", "effective")
    assert settings["lastGood"] == good
    assert "spec.novel: unknown key" in settings["conditions"][0]["message"]
    assert operator.log().count("Keeping a newer Maar's CRD") == len(definitions())
    assert {each["metadata"]["generation"] for each in kube.list(kinds.CRD)} == {1}


def test_it_waits_for_volcanos_crds_and_leaves_them_alone_when_told_to(operators, upstream):
    kube, address = operators.kube, f"{LOOPBACK}:{reserve_port()}"
    operator = operators.start(
        "only", "--no-apply-crds", f"--healthz-address={address}", scheduler=False
    )
    kube.kubectl("create", *(f"--filename={each}" for each in volcano_crds(upstream)))
    operators.wait_until(lambda: 'missing=["schedulerconfigs.maar.dev"]' in operator.log())
    assert probe(address, "/healthz") == 200
    assert probe(address, "/readyz") == 503

    own = next(each for each in definitions() if each["spec"]["names"]["kind"] == "SchedulerConfig")
    operators.add_crd(own, operator)
    operators.wait_until(lambda: operators.state_of("default") == "Open")
    operators.wait_until(lambda: probe(address, "/readyz") == 200)
    assert {each["metadata"]["generation"] for each in kube.list(kinds.CRD)} == {1}


@pytest.mark.extended
def test_it_runs_without_namespace_queues_and_finds_their_crd_later(operators):
    kube = operators.kube
    (late,) = (each for each in definitions() if "namespacequeues" in kinds.key_of(each))
    kube.create_all(kinds.CRD, [each for each in definitions() if each != late])
    operators.backdate_crds(len(definitions()) - 1)
    operator = operators.start("only", "--no-apply-crds", scheduler=False)
    operators.wait_until(lambda: operators.state_of("default") == "Open")
    operators.add_crd(late, operator)
    kube.create(kinds.NAMESPACE_QUEUE, objects.namespace_queue("x"))
    status = operators.wait_until(lambda: kube.get(kinds.NAMESPACE_QUEUE, "default/x")["status"])
    assert [each["status"] for each in status["conditions"]] == ["True", "True"]


@pytest.mark.extended
def test_it_runs_without_the_crds_of_workflows_and_serves_them_when_they_come(operators, upstream):
    kube, optional = operators.kube, volcano_workflow_crds(upstream)
    names = set(map(kinds.key_of, optional))
    kube.create_all(kinds.CRD, (each for each in definitions() if kinds.key_of(each) not in names))
    operators.backdate_crds(len(definitions()) - len(optional))
    operator = operators.start("only", "--no-apply-crds", scheduler=False)
    operators.wait_until(lambda: operators.state_of("default") == "Open")
    assert "Running without CRDs" in operator.log()

    kube.create_all(kinds.CRD, optional)
    operators.backdate_crds()
    kube.create(kinds.JOB_TEMPLATE, workflows.template("a", maxRetry=7))
    patch = {"priorityClassName": "high"}
    kube.create(kinds.JOB_FLOW, workflows.flow("f", workflows.step("a", patch=patch)))
    operators.wait_until(lambda: kube.get(kinds.JOB, "default/f-a")["status"]["state"]["phase"])
    # Volcano's CRD has filled in the patch's maxRetry.
    assert kube.get(kinds.JOB, "default/f-a")["spec"].items() >= (patch | {"maxRetry": 7}).items()

    kube.delete(kinds.CRD, "jobflows.flow.volcano.sh")
    operators.wait_until(lambda: 'absent=["jobflows.flow.volcano.sh"]' in operator.log())
    kube.create(kinds.CRON_JOB, workflows.cron_job("c", "@yearly"))
    workflows.make_due(kube, "default/c")
    operators.wait_until(lambda: kube.get(kinds.CRON_JOB, "default/c")["status"]["active"])
    kube.delete(kinds.CRON_JOB, "default/c")


def test_it_upgrades_volcanos_crds_and_keeps_their_objects(operators, upstream):
    kube = operators.kube
    kube.kubectl("create", *(f"--filename={each}" for each in volcano_crds(upstream)))
    await_crds(kube)
    backdate_crds(kube)
    kube.create(kinds.QUEUE, objects.queue("old", weight=5))
    operators.start("only", scheduler=False)
    operators.wait_until(lambda: operators.state_of("old") == "Open")
    operators.wait_until(lambda: "WEIGHT" in kube.kubectl("get", "queue", "old"))
    assert kube.get(kinds.QUEUE, "old")["spec"]["weight"] == 5
