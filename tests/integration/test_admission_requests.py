"""No request, however odd, breaks the webhook's server."""

import base64
import json
import ssl
from contextlib import closing
from http.client import HTTPSConnection
from urllib.parse import urlsplit

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from maar.api import kinds
from maar.local.children import LOOPBACK
from maar.local.cluster import NAMESPACE
from maar.webhooks.server import MAX_REVIEW_BYTES
from maar.webhooks.trust import CONFIGURATIONS
from tests.support import workflows
from tests.support.admission import (
    WEBHOOK,
    with_container,
)
from tests.support.objects import job, pod_group, queue, task, template
from tests.support.workflows import cron_job, step


@pytest.fixture(scope="module")
def post(cluster):
    """Calls the webhook as the API server would. Returns the status code and the body."""
    secret = cluster.kube.get(kinds.SECRET, f"{NAMESPACE}/{WEBHOOK}")
    hooks = (
        hook for kind in CONFIGURATIONS for hook in cluster.kube.get(kind, WEBHOOK)["webhooks"]
    )
    urls = [urlsplit(hook["clientConfig"]["url"]) for hook in hooks]
    port = urls[0].port
    tls = ssl.create_default_context(cadata=base64.b64decode(secret["data"]["ca.crt"]).decode())

    def post(path, body):
        with closing(HTTPSConnection(LOOPBACK, port, context=tls, timeout=60)) as connection:
            connection.request("POST", next(u.path for u in urls if u.path.startswith(path)), body)
            response = connection.getresponse()
            return response.status, response.read()

    return post


def review(**request):
    usual = {"uid": "1", "operation": "CREATE", "userInfo": {"username": "ada"}}
    return json.dumps({"request": usual | request}).encode()


MALFORMED = {
    "empty": (b"", 400),
    "cut short": (review(object={})[:-5], 400),
    "not UTF-8": (review(object={"a": "b"}).replace(b'"b"', b'"\xff"'), 400),
    "a list": (b"[]", 400),
    "no request": (b"{}", 400),
    "no object": (review(), 400),
    "no old object": (review(operation="UPDATE", object={}), 400),
    "metadata of the wrong type": (review(object={"metadata": 1}), 400),
    "too deep": (review(object={"a": 0}).replace(b"0", b"[" * 10**5 + b"]" * 10**5), 400),
    "too large": (b" " * (MAX_REVIEW_BYTES + 1), 413),
}


@pytest.mark.parametrize(("body", "code"), MALFORMED.values(), ids=MALFORMED)
def test_a_malformed_request_gets_a_4xx(post, body, code):
    assert post("/jobs/validate", body)[0] == code
    assert post("/queues/validate", review(object=queue("fine")))[0] == 200


def places(value):
    """The container and key of every value in an object."""
    for key in value if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from places(value[key])


RICH_JOB = job(
    "rich",
    tasks=[
        task("master", 1, template(cpu=1, hostNetwork=True, volumes=[{"name": "v"}])),
        task("worker", 2, with_container(env=[{"name": "A"}]), dependsOn={"name": ["master"]}),
    ],
    plugins={"mpi": [], "pytorch": ["--port=1"], "tensorflow": [], "env": []},
    volumes=[{"mountPath": "/a", "volumeClaim": {"accessModes": ["ReadWriteOnce"]}}],
    policies=[{"event": "*", "action": "AbortJob", "timeout": "1s"}],
)
TARGET = {"apiVersion": kinds.QUEUE.api_version, "kind": "Queue", "name": "q", "uid": "1"}
SAMPLES = {
    "/jobs/mutate": RICH_JOB,
    "/jobs/validate": RICH_JOB,
    "/queues/mutate": queue("q"),
    "/queues/validate": queue("q", parent="default", deserved={"cpu": 1}),
    "/jobs/namespace": RICH_JOB,
    "/podgroups/mutate": pod_group("g") | {"status": {"phase": "Inqueue"}},
    "/podgroups/default-queue": pod_group("g", queue="default"),
    "/podgroups/namespace": pod_group("g", queue="default"),
    "/podgroups/validate": pod_group("g", queue="root", minResources={"cpu": 1}),
    "/cronjobs/validate": cron_job("c", "@daily", timeZone="UTC"),
    "/jobtemplates/validate": workflows.template("a"),
    "/jobflows/validate": workflows.flow("f", step("a"), step("b", "a", patch={"queue": "q"})),
    "/commands/validate": {"action": "OpenQueue", "target": TARGET},
    "/schedulerconfigs/validate": {"metadata": {"name": "default"}, "spec": {"tiers": [{}]}},
}
ODD_VALUES = [None, True, -1, 1.5, "", "..", "a/b", "é\n", [], [None], [[]], {}, {"a": None}]


@pytest.mark.parametrize("path", SAMPLES)
def test_no_odd_value_in_any_field_breaks_a_hook(post, path):
    sample = SAMPLES[path]

    @settings(max_examples=2 * len(list(places(sample))))
    @given(st.data(), st.sampled_from(ODD_VALUES), st.sampled_from(["CREATE", "UPDATE"]))
    def check(data, value, operation):
        body = json.loads(json.dumps(sample))
        every = list(places(body))
        parent, key = every[data.draw(st.sampled_from(range(len(every))))]
        parent[key] = value
        old = sample if operation == "UPDATE" else None
        sent = review(operation=operation, namespace="default", object=body, oldObject=old)
        code, answer = post(path, sent)
        assert code in (200, 400), body
        assert b"could not check" not in answer, body

    check()
