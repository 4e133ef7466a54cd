"""What a user gets who has only maar-view and maar-edit, in one namespace."""

import asyncio
import json
import shlex
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import pytest
from typer.testing import CliRunner

from maar.api import keys, kinds
from maar.cli.main import app
from maar.explain import asking
from maar.kube.errors import ApiError
from maar.kube.queries import ask
from maar.kube.volcano_components import account_may
from maar.local.cluster import EXPLAINER, NAMESPACE
from tests.support import objects
from tests.support.actions import create_namespace
from tests.support.jobs import SubmittedJob
from tests.support.lone_scheduler import Scene
from tests.support.objects import GPU
from tests.support.queues import Queues
from tests.support.waiting import wait_until

POOL = {"nodeSelector": {"pool": "tenants"}}


class Tenant:
    def __init__(self, cluster, namespace):
        self.kube, self.namespace = cluster.as_user(namespace), namespace
        for role in ("maar-view", "maar-edit"):
            binding = f"create rolebinding {role} -n {namespace} --clusterrole {role}"
            cluster.kube.kubectl(*binding.split(), f"--user={namespace}")
        wait_until(lambda: self.run("job", "list").exit_code == 0)

    def run(self, *words):
        arguments = ["-n", self.namespace, *words, f"--kubeconfig={self.kube.kubeconfig}"]
        return CliRunner().invoke(app, arguments, catch_exceptions=False)

    def reads(self, command, *parts):
        def said():
            result = self.run(*command.split())
            assert result.exit_code == 0, result.output
            assert all(part in result.stdout for part in parts), result.output
            return result.stdout

        return wait_until(said)

    def submit(self, replicas, pod, **spec):
        return SubmittedJob(self.kube, self.namespace, objects.task("w", replicas, pod), **spec)


@pytest.fixture
def queues(cluster):
    with Queues(cluster.kube, prefix="tenants-") as queues:
        yield queues


@pytest.fixture
def tenant(cluster, queues, namespace):
    return Tenant(cluster, namespace)


@contextmanager
def outage(cluster):
    cluster.children[EXPLAINER].stop()
    try:
        yield
    finally:
        cluster.children[EXPLAINER].start()


def test_a_tenant_gets_place_start_and_remedies_and_no_other_tenants_name(cluster, tenant):
    with Scene(cluster.kube) as other:
        other.nodes("for-tenants", gpu=4, labels=POOL["nodeSelector"])
        estimate = {"annotations": {keys.RUNNING_ESTIMATE: "2h"}}
        other.gang("secret-running", 3, gpu=1, group=estimate, **POOL)
        other.wait_for({"secret-running": 3})
        job = tenant.submit(2, objects.template(gpu=1, **POOL))
        job.wait_for("Pending", saying="Room is reserved")
        parts = "Place:  1 of 1", "Start:  20", f"other tenants  3 {GPU}", "lower minAvailable"
        text = tenant.reads("explain job/j", *parts, "ask an administrator to add 1 node")
        text += tenant.reads("explain", "1  reserved", f"for {tenant.namespace}/j")
        text += tenant.reads("explain -o json", '"cause": "reserved"')
        text += (document := tenant.reads("explain job/j -o json"))
        assert "secret" not in text
        assert other.namespace not in text

        # The rights that make the query decide whom it is about.
        with pytest.raises(ApiError, match="forbidden"):
            tenant.kube.run(ask(tenant.kube.client, kinds.EXPLAIN_QUERY, other.namespace, {}))
        for name in ("secret-running", f"../{other.key('secret-running')}"):
            spec = {"subject": {"kind": "PodGroup", "name": name}, "namespace": other.namespace}
            with pytest.raises(ApiError, match="not found"):
                tenant.kube.run(
                    ask(tenant.kube.client, kinds.EXPLAIN_QUERY, tenant.namespace, spec)
                )

        (change,) = json.loads(document)["suggestions"][0]["changes"]
        tenant.kube.kubectl(*shlex.split(change["commands"][0])[1:])
        tenant.reads("explain job/j", "has its minimum, with 1 more pod waiting")
        assert not cluster.kube.list(kinds.EXPLAIN_QUERY, tenant.namespace)


def test_an_administrator_gets_the_causes_for_each_node(cluster):
    arguments = ["explain", "-o", "json", f"--kubeconfig={cluster.kubeconfig}"]
    (found,) = json.loads(CliRunner().invoke(app, arguments).stdout)["resources"]
    assert (found["resource"], found["nodes"][0]["name"]) == (GPU, "node-0")
    assert sum(part["amount"] for part in found["causes"]) == found["idle"]


def test_a_tenant_sees_the_queues_that_its_namespace_may_use(queues, tenant):
    both = {keys.ALLOWED_NAMESPACES: f"{tenant.namespace},secret-namespace"}
    mine = queues.add("mine", capability={GPU: 2}, annotations=both)
    queues.add("secret", annotations={keys.ALLOWED_NAMESPACES: "secret-namespace"})
    tenant.submit(1, objects.template(gpu=1), queue=mine).wait_for("Running")
    text = tenant.reads("top", mine, "[####....] 1/2", "/(")
    text += tenant.reads("queue list -o wide", mine, f"{GPU}=2", "default")
    text += tenant.reads("queue list -o yaml", mine) + tenant.reads("top -o json", mine)
    text += tenant.reads("queue usage", mine)
    assert "secret" not in text
    hidden, absent = (tenant.run("top", queues.name(name)) for name in ("secret", "absent"))
    assert hidden.exit_code == 1
    assert hidden.stderr.replace("secret", "absent") == absent.stderr


def test_its_outage_costs_only_the_answers(cluster, tenant, monkeypatch):
    monkeypatch.setattr(asking, "_PATIENCE_SECONDS", 0.1)
    monkeypatch.setattr(asking, "_QUEUES_SECONDS", 0.3)
    doomed = create_namespace(cluster.kube)
    with outage(cluster):
        for kind in (kinds.EXPLAIN_QUERY, kinds.QUEUE_QUERY):
            metadata = {"name": "left", "namespace": doomed}
            with pytest.raises(ApiError, match="short-lived"):
                cluster.kube.create(kind, {"metadata": metadata | {"finalizers": ["a.b/c"]}})
            cluster.kube.create(kind, {"metadata": metadata})
        cluster.kube.kubectl("delete", "namespace", doomed, "--wait=false")
        tenant.submit(1, objects.template(), name="fits").wait_for("Running")
        tenant.submit(1, objects.template(gpu=5)).wait_for("Pending", saying="large enough")
        note = "This is the recorded reason only: Maar's explainer does not answer"
        tenant.reads("explain job/j", "no node is large enough", note)
        for command in ("queue list", "top", "explain"):
            result = tenant.run(*command.split())
            assert (result.exit_code, "explainer does not answer" in result.stderr) == (1, True)
        assert not cluster.kube.list(kinds.EXPLAIN_QUERY, tenant.namespace)
        wait_until(lambda: not cluster.kube.get(kinds.NAMESPACE, doomed))
    monkeypatch.undo()
    tenant.reads("explain job/j", f"ask for at most 4 {GPU}")


@pytest.mark.extended
def test_a_namespace_that_asks_without_pause_keeps_no_other_from_its_answer(cluster, tenant):
    eager = Tenant(cluster, create_namespace(cluster.kube))

    async def ask_often():
        async def once():
            with suppress(ApiError):
                await ask(eager.kube.client, kinds.EXPLAIN_QUERY, eager.namespace, {})

        await asyncio.gather(*(once() for _ in range(100)))

    with ThreadPoolExecutor() as threads:
        asked = threads.submit(eager.kube.run, ask_often())
        tenant.submit(1, objects.template(gpu=1)).wait_for("Running")
        tenant.reads("explain", "are idle")
        asked.result()
    assert not cluster.kube.list(kinds.EXPLAIN_QUERY, eager.namespace)


@pytest.mark.parametrize(
    "request_", ["get secrets", "watch pods", "patch pods", "patch podgroups", "list configmaps"]
)
def test_the_explainer_may_do_no_more_than_it_must(cluster, request_):
    verb, resource = request_.split()
    group = kinds.POD_GROUP.group if resource == "podgroups" else ""
    target = {"verb": verb, "resource": resource, "group": group}
    assert not cluster.kube.run(
        account_may(cluster.kube.client, NAMESPACE, "maar-explainer", target)
    )
