"""`maar ui` on a large cluster: from the command's start to the map in Chromium, against kubectl.

The first view is the map's first screen. Half of the Jobs have a pod on a node, and the others
wait. No scheduler runs.
"""

import re
import time
from functools import partial
from math import ceil

from playwright.sync_api import expect

from maar.api import keys, kinds
from maar.local.nodes import RACK
from tests.benchmarks.race import Race
from tests.benchmarks.scene import Scene, node_name
from tests.support import objects
from tests.support.actions import create_open_queue
from tests.support.ui import chromium, gpu_task, served

_QUEUES = ("research", "product", "analytics", "students")
_RACK_SIZE = 20
_PATIENCE_MS = 600_000
_OPEN_SECONDS = 35
_REQUESTS = re.compile(r"^apiserver_request_total\{(.*)\} (\S+)$", re.MULTILINE)
_NOTE_STALLS = """
    window.stalls = [0];
    const note = (list) => stalls.push(...list.getEntries().map((each) => each.duration));
    new PerformanceObserver(note).observe({type: "longtask"});
"""


def _fill(nodes, jobs, kube):
    for name in _QUEUES:
        create_open_queue(kube, name)
    kube.apply(kinds.SERVICE_ACCOUNT, {"metadata": {"name": "default", "namespace": "default"}})
    racked = (
        objects.node(
            node_name(n), cpu=64, memory="512Gi", gpu=8, labels={RACK: f"rack-{n // _RACK_SIZE}"}
        )
        for n in range(nodes)
    )
    kube.create_all(kinds.NODE, racked)
    task = gpu_task(1, 6)
    kube.create_all(
        kinds.JOB,
        (objects.job(f"job-{n}", tasks=[task], queue=_QUEUES[n % 4]) for n in range(jobs)),
    )
    groups, pods = [], []
    for job in kube.list(kinds.JOB):
        name, uid, queue = job["metadata"]["name"], job["metadata"]["uid"], job["spec"]["queue"]
        group = objects.pod_group(f"{name}-{uid}", queue=queue, minResources={objects.GPU: "6"})
        owner = {"apiVersion": kinds.JOB.api_version, "kind": "Job", "name": name, "uid": uid}
        group["metadata"]["ownerReferences"] = [owner | {"controller": True}]
        groups.append(group)
        if len(pods) < nodes:
            labels = {keys.JOB_NAME: name, keys.JOB_QUEUE: queue}
            place = {"group": f"{name}-{uid}", "nodeName": node_name(len(pods))}
            pods.append(objects.pod(f"{name}-worker-0", cpu=1, gpu=6, labels=labels, **place))
    kube.create_all(kinds.POD_GROUP, groups)
    kube.create_all(kinds.POD, pods)


def _other_requests(kube):
    """All but watches, and what the API server does for itself."""
    text = kube.run(kube.client.send("GET", "/metrics")).decode()
    ours = re.compile(r'volcano\.sh|maar\.dev|resource="(nodes|pods)"')
    found = _REQUESTS.findall(text)
    return sum(
        float(count) for labels, count in found if ours.search(labels) and "WATCH" not in labels
    )


def _warm(plane):
    """The API server fills its cache of a custom kind when that is first asked for."""
    plane.kube.list(kinds.JOB, labelSelector="absent", resourceVersion="0")


def _maar(scene, nodes, directory, tools):
    with scene.staged(directory, tools) as plane, chromium() as browser:
        _warm(plane)
        page = browser.new_page(viewport={"width": 1920, "height": 1080})
        page.set_default_timeout(_PATIENCE_MS)
        page.add_init_script(_NOTE_STALLS)
        began = time.monotonic()
        with served(plane.kubeconfig) as ui:
            started = time.monotonic() - began
            page.goto(ui.address)
            page.wait_for_function("() => document.querySelector('.node')", polling=20)
            page.evaluate(
                "() => new Promise((done) => requestAnimationFrame(() => setTimeout(done)))"
            )
            drawn = time.monotonic() - began
            page.locator(".rows .work").first.wait_for()
            expect(page.locator(".node")).to_have_count(nodes, timeout=_PATIENCE_MS)
            whole = time.monotonic() - began
            page.locator(".causes").wait_for()
            explained = time.monotonic() - began
            page.screenshot(path=directory / "cluster.png")
            before, ends = _other_requests(plane.kube), time.monotonic() + _OPEN_SECONDS
            first_stall = page.evaluate("() => Math.max(...stalls.splice(1), 0)")
            # For longer than a watch lasts, with a change each second.
            cordoned = 0
            while time.monotonic() < ends and cordoned < nodes:
                plane.kube.patch(kinds.NODE, node_name(cordoned), {"spec": {"unschedulable": True}})
                cordoned += 1
                time.sleep(1)
            expect(page.locator(".mark.cordoned")).to_have_count(cordoned, timeout=_PATIENCE_MS)
            others = _other_requests(plane.kube) - before - cordoned
            stall = page.evaluate("() => Math.max(...stalls)")
            page.keyboard.press("/")
            page.locator("tbody .work").first.wait_for()
            typed = time.monotonic()
            page.keyboard.type("no-such-job")
            page.get_by_text("No Job matches").wait_for()
            print(
                f"  The address after {started:.1f} s, every rack and the Jobs after {whole:.1f} s,"
                f" and why GPUs are idle after {explained:.1f} s.\n  Longest stall of the page:"
                f" {first_stall:.0f} ms while loading, {stall:.0f} ms while open.\n"
                f"  A search took {time.monotonic() - typed:.1f} s."
                f" Requests other than watches in {_OPEN_SECONDS} s open: {others:.0f}."
            )
            return {"first view s": drawn}


def _kubectl(scene, directory, tools):
    with scene.staged(directory, tools) as plane:
        _warm(plane)
        plane.kube.kubectl("api-resources")
        began = time.monotonic()
        plane.kube.kubectl("get", "nodes,vcjob", "-A")
        return {"first view s": time.monotonic() - began}


def race(scale):
    nodes, jobs = ceil(5000 * scale), ceil(10_000 * scale)
    scene = Scene(partial(_fill, nodes, jobs))
    contestants = {"Maar": partial(_maar, scene, nodes), "kubectl": partial(_kubectl, scene)}
    return Race(f"the first view of {nodes:,} nodes and {jobs:,} Jobs", contestants)
