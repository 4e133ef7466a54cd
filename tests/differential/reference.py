"""Asks the real kube-scheduler on which nodes each pod fits.

An extender is shown the nodes that passed every filter, and refuses each with a reason that names
it. So no pod is ever bound, and its PodScheduled condition holds the whole answer.
"""

import asyncio
import json
import re
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from maar.api import kinds
from maar.local.children import LOOPBACK
from tests.support.waiting import wait_until

_IN_FLIGHT = 16
_FITS = re.compile(r"fits on <([^>]+)>")


class _Extender(BaseHTTPRequestHandler):
    def do_POST(self):
        asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        refusals = {name: f"fits on <{name}>" for name in asked["NodeNames"]}
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps({"NodeNames": [], "FailedNodes": refusals}).encode())

    def log_message(self, *_):
        pass


@contextmanager
def reference_scheduler(plane, *, extended_resources=False):
    """Yields a function from the waiting pods' keys to each one's nodes and message."""
    with ThreadingHTTPServer((LOOPBACK, 0), _Extender) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        path = plane.state / "kube-scheduler.json"
        path.write_text(json.dumps(_configuration(plane, server.server_port)))
        command = plane.kube_scheduler_command(path, extended_resources=extended_resources)

        def ask(keys):
            # A new process has loaded the whole scene before it answers.
            scheduler = plane.children.start("kube-scheduler", command)
            try:
                return wait_until(lambda: _answers(plane.kube, keys), describe=scheduler.log)
            finally:
                scheduler.kill()

        try:
            yield ask
        finally:
            server.shutdown()


@contextmanager
def staged(kube, scene):
    """Yields the scene's objects as the API server has them, each with its kind."""
    for namespace in scene.namespaces:
        kube.apply(kinds.NAMESPACE, namespace)
    used = dict.fromkeys(kind for stage in scene.stages for kind, _ in stage)
    try:
        for stage in scene.stages:
            kube.run(_each(_create, kube.client, stage))
        yield [(kind, body) for kind in (kinds.NAMESPACE, *used) for body in kube.list(kind)]
    finally:
        kube.run(_each(_delete, kube.client, [(k, body) for k in used for body in kube.list(k)]))


def _configuration(plane, port):
    extender = {"urlPrefix": f"http://{LOOPBACK}:{port}", "filterVerb": "filter"}
    return {
        "apiVersion": "kubescheduler.config.k8s.io/v1",
        "kind": "KubeSchedulerConfiguration",
        "clientConnection": {"kubeconfig": str(plane.kubeconfig), "qps": 10_000, "burst": 10_000},
        "leaderElection": {"leaderElect": False},
        "percentageOfNodesToScore": 100,
        "profiles": [{"plugins": {"multiPoint": {"disabled": [{"name": "DefaultPreemption"}]}}}],
        "extenders": [extender | {"nodeCacheCapable": True}],
    }


def _answers(kube, keys):
    answers = {}
    for pod in kube.list(kinds.POD, fieldSelector="spec.nodeName="):
        for condition in pod["status"].get("conditions", ()):
            message = condition["message"]
            answers[kinds.key_of(pod)] = set(_FITS.findall(message)), message
    return answers.keys() == set(keys) and answers


async def _each(action, client, objects):
    remaining = iter(objects)

    async def drain():
        for kind, body in remaining:
            await action(client, kind, body)

    await asyncio.gather(*(drain() for _ in range(_IN_FLIGHT)))


async def _create(client, kind, body):
    metadata = dict(body["metadata"])
    is_terminating = metadata.pop("deletionTimestamp", False)
    made = await client.create(kind, body | {"metadata": metadata})
    key = kinds.key_of(made)
    if "status" in body and kind is not kinds.NODE:
        await client.patch(kind, key, {"status": body["status"]}, subresource="status")
    if is_terminating:
        await client.delete(kind, key, uid=made["metadata"]["uid"], gracePeriodSeconds=3600)


async def _delete(client, kind, body):
    key = kinds.key_of(body)
    if body["metadata"].get("finalizers"):
        await client.patch(kind, key, {"metadata": {"finalizers": None}})
    await client.delete(kind, key, uid=body["metadata"]["uid"], gracePeriodSeconds=0)
