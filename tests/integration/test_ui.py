"""The server of `maar ui`: who gets in, and that its answers are the command line's."""

import json
import signal
import socket
import subprocess
import sys
from pathlib import Path
from urllib.parse import urlencode

import pytest

from maar.api import keys, kinds
from tests.support.actions import create_namespace, remove_work
from tests.support.jobs import SubmittedJob
from tests.support.proxy import FaultProxy
from tests.support.ui import gpu_task, served, tenant_of
from tests.support.waiting import TIMEOUT, stays, wait_until

SESSION = "/api/parts?parts=session"


@pytest.fixture(scope="module")
def proxy(cluster):
    with FaultProxy(cluster) as proxy:
        yield proxy


@pytest.fixture(scope="module")
def ui(proxy):
    with served(proxy.kubeconfig) as ui:
        yield ui


def maar(kubeconfig, *words):
    command = [sys.executable, "-m", "maar.cli", *words, f"--kubeconfig={kubeconfig}"]
    return subprocess.run(command, capture_output=True, text=True)


def about(job):
    return {"namespace": job.namespace, "name": job.name}


class TestWhoGetsIn:
    @pytest.mark.parametrize(
        "path", ["/", "/jobs/a/b", "/?token=wrong", "/?token=%C3%A9", SESSION, "/api/logs"]
    )
    def test_nobody_without_the_token(self, ui, path):
        assert ui.status(path, with_token=False) == 401

    def test_an_action_takes_the_token_too(self, ui):
        assert ui.status("/api/actions/delete", body="{}", Authorization="Bearer wrong") == 401

    def test_the_cookie_opens_the_empty_page_and_no_data(self, ui):
        with ui.request(f"/?token={ui.token}", with_token=False) as response:
            cookie = response.headers["Set-Cookie"]
        assert "HttpOnly" in cookie
        assert ui.token not in cookie
        sent = {"with_token": False, "Cookie": cookie.partition(";")[0]}
        assert (ui.status("/queues", **sent), ui.status(SESSION, **sent)) == (200, 401)

    @pytest.mark.parametrize(
        "header",
        [
            {"Host": "example.com:{}"},
            {"Host": "localhost"},
            {"Origin": "http://localhost:1"},
            {"Origin": "null"},
        ],
    )
    def test_no_other_host_or_origin_even_with_the_token(self, ui, header):
        headers = {name: value.format(ui.port) for name, value in header.items()}
        assert ui.status(SESSION, **headers) == ui.status(f"/?token={ui.token}", **headers) == 403

    @pytest.mark.parametrize("path", ["/", "/static/app.js", "/absent", SESSION])
    def test_every_answer_has_the_content_policy(self, ui, path):
        with ui.request(path) as response:
            policy = response.headers["Content-Security-Policy"]
        assert "default-src 'none'; script-src 'self';" in policy
        assert "frame-ancestors 'none'" in policy
        assert "unsafe" not in policy

    def test_only_the_page_s_own_files_are_served(self, ui):
        assert ui.status("/static/app.js") == 200
        assert ui.status("/static/../guard.py") in (403, 404)

    def test_bad_input_is_refused_with_its_reason(self, ui):
        assert (
            ui.status("/api/parts?parts=other") == ui.status("/api/actions/delete", body="[") == 400
        )
        assert "choose from name" in ui.part("jobs", sort="colour")["message"]
        assert ui.part("job", namespace="a", name="b,c=d")["problem"] == "invalid"


@pytest.mark.parametrize(
    ("on_interrupt", "ending"),
    [
        pytest.param(signal.default_int_handler, signal.SIGINT, id="Ctrl-C"),
        pytest.param(signal.SIG_IGN, signal.SIGTERM, id="kill, of a script's background job"),
    ],
)
def test_it_ends_while_a_page_is_open(cluster, on_interrupt, ending):
    before = signal.signal(signal.SIGINT, on_interrupt)
    try:
        with served(cluster.kubeconfig) as ui, ui.following("map") as until:
            until()
            ui.process.send_signal(ending)
            assert ui.process.wait(TIMEOUT) == 0
    finally:
        signal.signal(signal.SIGINT, before)


def test_a_port_in_use_is_one_line(cluster):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        result = maar(cluster.kubeconfig, "ui", f"--port={taken.getsockname()[1]}")
    assert (result.returncode, result.stderr.count("\n")) == (1, 1)
    assert "Choose another with --port" in result.stderr


class TestWhileAJobWaits:
    """Each node has three of its four GPUs taken, and the pod that waits needs two."""

    @pytest.fixture(scope="class")
    @staticmethod
    def jobs(cluster):
        theirs, ours = create_namespace(cluster.kube), create_namespace(cluster.kube)
        log = {keys.SIMULATED_LOG: "<b>loss</b> 0.5"}
        holder = SubmittedJob(
            cluster.kube,
            theirs,
            gpu_task(4, 3, annotations=log),
            name="holder",
            runningEstimate="1h",
        )
        holder.wait_for("Running", running=4)
        waiter = SubmittedJob(cluster.kube, ours, gpu_task(1, 2), name="waiter")
        wait_until(lambda: waiter.group()["metadata"]["annotations"][keys.PREDICTED_START])
        yield holder, waiter
        for namespace in (ours, theirs):
            remove_work(cluster.kube, namespace)

    def test_the_map_has_each_node_s_holder(self, ui, jobs):
        use = {"queue": "default", "name": jobs[0].key, "isJob": True, "amount": 3}
        nodes = [{"name": f"node-{n}", "total": 4, "uses": [use], "marks": {}} for n in range(4)]
        ui.part("map", lambda found: found["racks"] == [{"name": "", "nodes": nodes}])

    def test_its_remedies_are_those_of_explain(self, cluster, ui, jobs):
        waiter = jobs[1]
        result = maar(cluster.kubeconfig, "explain", "waiter", "-n", waiter.namespace, "-o", "json")
        told = json.loads(result.stdout)
        shown = ui.part("explanation", lambda found: found["suggestions"], **about(waiter))
        for field in ("state", "place", "suggestions", "holders"):
            assert shown[field] == told[field]

    def test_it_is_in_its_queue_s_line_and_on_the_timeline(self, ui, jobs):
        holder, waiter = jobs
        ui.part(
            "lines",
            lambda found: [each["name"] for each in found["lines"]["default"]] == [waiter.key],
        )
        found = ui.part("timeline", lambda found: len(found["bars"]) == 2, span="6h")
        running, predicted = found["bars"]
        assert (running["name"], running["kind"], running["gpus"]) == (holder.key, "running", 12)
        assert running["end"] - running["start"] == 3600
        assert predicted["start"] == pytest.approx(running["end"], abs=120)

    @pytest.mark.parametrize(
        ("asked", "names"),
        [
            ({}, ["waiter", "holder"]),
            ({"sort": "-gpus"}, ["holder", "waiter"]),
            ({"search": "HOLD default"}, ["holder"]),
            ({"state": "waiting", "page": "99"}, ["waiter"]),
            ({"queue": "other"}, []),
        ],
    )
    def test_the_list_is_searched_filtered_and_sorted(self, ui, jobs, asked, names):
        ui.part("jobs", lambda found: [row["name"] for row in found["rows"]] == names, **asked)

    def test_a_log_is_followed(self, ui, jobs):
        pod = {"namespace": jobs[0].namespace, "name": "holder-worker-0", "container": "main"}
        with ui.request(f"/api/logs?{urlencode(pod)}") as updates:
            wait_until(lambda: "<b>loss</b> 0.5" in json.loads(updates.readline())["lines"])

    def test_a_tenant_gets_answers_that_name_no_other(self, cluster, jobs):
        holder, waiter = jobs
        user = tenant_of(cluster, waiter.namespace, "maar-view")
        parts = (
            "session map idle summary queues lines jobs job explanation timeline settings".split()
        )
        with served(user.kubeconfig, "-n", waiter.namespace) as ui:
            with ui.following(*parts, **about(waiter)) as until:
                found = until()
            theirs = ui.part("job", **about(holder))
            refused = ui.act("delete", **about(waiter), uid=waiter.uid)
        assert holder.namespace not in json.dumps(found)
        assert {name for name in parts if "problem" in found[name]} == {"map", "settings"}
        assert found["explanation"]["place"]["position"] == 1
        assert found["idle"]["resources"][0]["idle"] == 4
        assert (found["job"]["pods"], found["jobs"]["tenant"]) == (None, waiter.namespace)
        assert theirs["problem"] == refused["problem"] == "forbidden"


def test_an_open_page_follows_changes_with_watches_alone(cluster, proxy, ui, namespace):
    with ui.following("session", "map", "summary", "idle", "queues", "lines", "settings") as until:
        until()
        proxy.calls.clear()
        SubmittedJob(cluster.kube, namespace, gpu_task(1, 3))
        until(lambda found: found["idle"]["resources"][0]["idle"] == 13)
        until(lambda found: found["summary"]["counts"] == {"running": 1})
        stays(lambda: {call.verb for call in proxy.calls} <= {"watch"})


def test_an_outage_is_told_and_caught_up_with(cluster, proxy, ui, namespace):
    with ui.following("jobs") as until:
        until()
        with proxy.answering(503):
            proxy.cut()
            until(lambda found: "503" in found["outage"])
            SubmittedJob(cluster.kube, namespace, gpu_task(1, 1))
        until(lambda found: found["jobs"]["total"] == 1 and not found["outage"])


def test_a_job_is_suspended_resumed_retried_and_deleted(cluster, ui, namespace):
    job = SubmittedJob(cluster.kube, namespace, gpu_task(1, 1))
    job.wait_for("Running")

    def act(action, uid=job.uid):
        return ui.act(action, **about(job), uid=uid)["message"]

    assert "has not ended" in act("retry")
    assert act("suspend") == 'Job "j" suspended.'
    job.wait_for("Aborted")
    assert act("resume") == 'Job "j" resumed.'
    job.wait_for("Running", running=1)
    job.end("worker-0")
    job.wait_for("Completed")
    assert act("retry") == 'Job "j" retried as job "j-retry-1".'
    assert "another has its name now" in act("delete", uid="earlier")
    assert job.get()
    assert act("delete") == 'Job "j" deleted.'
    assert job.get() is None


def test_settings_are_previewed_and_applied_to_the_revision_that_was_shown(cluster, ui):
    def spec():
        return cluster.kube.get(kinds.SCHEDULER_CONFIG, "default").get("spec", {})

    before, revision = spec(), ui.part("settings")["revision"]
    change = {"text": "preemption: true", "revision": revision}
    assert "verbosity" in ui.act("preview", text="verbosity: loud", revision=revision)["message"]
    preview = ui.act("preview", **change)
    assert ("  +preemption: true" in preview["lines"], preview["refusal"]) == (True, "")
    assert spec() == before
    try:
        assert "problem" not in ui.act("apply", **change)
        shown = {"name": "preemption", "value": "true", "source": "resource"}.items()
        ui.part("settings", lambda found: any(shown <= each.items() for each in found["settings"]))
        assert "changed while you edited" in ui.act("apply", text="", revision=revision)["message"]
        assert spec() == {"preemption": True}
    finally:
        config = cluster.kube.get(kinds.SCHEDULER_CONFIG, "default")
        cluster.kube.replace(kinds.SCHEDULER_CONFIG, config | {"spec": before})


def test_the_browser_gets_the_token_through_a_private_file(cluster, tmp_path):
    browser, told = tmp_path / "browser", tmp_path / "told"
    browser.write_text(f'#!/bin/sh\necho "$1" > {told}.new && mv {told}.new {told}\n')
    browser.chmod(0o700)
    with served(cluster.kubeconfig, browser=browser) as ui:
        wait_until(told.exists)
        assert ui.token not in told.read_text()
        page = Path(told.read_text().strip().removeprefix("file://"))
        assert ui.address in page.read_text()
        assert page.parent.stat().st_mode & 0o077 == 0
    assert not page.exists()
