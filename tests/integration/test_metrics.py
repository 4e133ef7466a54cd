"""The chart's alerts and dashboard, on a real Prometheus that scrapes a real Maar."""

import json
import re
import sys
import threading
import time
from contextlib import contextmanager
from functools import cache
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
import yaml

from maar.api import keys, kinds
from maar.api.times import parse_duration
from maar.local.children import LOOPBACK, reserve_port
from maar.local.cluster import NAMESPACE, RELEASE, LocalCluster
from maar.local.errors import LocalClusterError
from tests.support.actions import refusing_bindings
from tests.support.chart import pod_of, render
from tests.support.jobs import SubmittedJob
from tests.support.lone_scheduler import Scene
from tests.support.objects import GPU, task, template
from tests.support.paths import ROOT
from tests.support.prometheus import Prometheus, account_token, http_get
from tests.support.waiting import wait_until

MANUAL = (ROOT / "docs/reference/metrics.md").read_text()
EXAMPLE = yaml.safe_load(re.search(r"```yaml\n(.*?)```", MANUAL, re.DOTALL)[1])

# There is no promtool to be had, so Prometheus is given a past: a sample for each minute.
MINUTES = range(46)
TROUBLE = range(3, 28)
PAST = {
    "MaarSchedulerDown": ('maar_leader{component="scheduler"}', lambda m: m not in TROUBLE),
    "MaarOperatorDown": ('maar_leader{component="operator"}', lambda m: m not in TROUBLE),
    "MaarMetricsRestricted": (
        'maar_metrics_restricted{component="scheduler"}',
        lambda m: m in TROUBLE,
    ),
    "MaarSchedulerErrors": (
        'maar_scheduler_errors_total{kind="bind"}',
        lambda m: sum(each <= m for each in TROUBLE[::5]),
    ),
    "MaarGangBelowMinimum": (
        'volcano_queue_pod_group_unknown_count{queue_name="past"}',
        lambda m: m in TROUBLE,
    ),
    "MaarLongWait": (
        'maar_longest_wait_seconds{queue_name="past"}',
        lambda m: 21_600 + 60 * (m - 2) if m < TROUBLE.stop else 0,
    ),
    "MaarFrequentEvictions": (
        'maar_evicted_pods_total{queue_name="past",cause="reclaim"}',
        lambda m: 50 * sum(each <= m for each in TROUBLE),
    ),
}
HARMLESS = {
    'maar_scheduler_errors_total{kind="fault"}': lambda m: m > 5,
    'maar_evicted_pods_total{queue_name="once",cause="preempt"}': lambda m: 5000 * (m > 5),
    'volcano_queue_pod_group_unknown_count{queue_name="once"}': lambda m: 5 < m < 9,
}


@pytest.fixture(scope="module")
def maar(tools, tmp_path_factory):
    """Four nodes of 32 CPUs and 4 GPUs."""
    values = {"scheduler": {"preemption": True}}
    with LocalCluster(tmp_path_factory.mktemp("maar"), tools, nodes=4, values=values) as cluster:
        yield cluster


@pytest.fixture(scope="module")
def rendered(maar):
    return render(maar.kube, **EXAMPLE)


@pytest.fixture(scope="module")
def rules(rendered):
    (group,) = rendered["PrometheusRule", "x-alerts"]["spec"]["groups"]
    return {rule["alert"]: rule for rule in group["rules"]}


@pytest.fixture(scope="module")
def panels(rendered):
    board = json.loads(rendered["ConfigMap", "x-dashboard"]["data"]["maar.json"])
    return {panel["title"]: panel for panel in board["panels"]}


@pytest.fixture(scope="module")
def addresses(maar):
    """The standby serves its probes and its metrics on one port, as the chart's operator does."""
    flags = dict(str(each).partition("=")[::2] for each in maar.children["operator"].command)
    standby = f"{LOOPBACK}:{reserve_port()}"
    command = [
        *(sys.executable, "-m", "maar.cli", "scheduler", f"--kubeconfig={maar.kubeconfig}"),
        *("--leader-elect", f"--leader-elect-resource-namespace={NAMESPACE}"),
        *("--enable-metrics=true", f"--listen-address={standby}", f"--healthz-address={standby}"),
    ]
    environment = {"DEBUG_SOCKET_DIR": "standby"}
    maar.children.start("standby", command, directory=maar.state, environment=environment)
    return {
        "scheduler": flags["--scheduler-listen-address"],
        "operator": flags["--listen-address"],
        "standby": standby,
    }


@contextmanager
def serving_the_past():
    @cache
    def page():
        # Prometheus takes samples up to an hour old, and looks five minutes back for "now".
        start = int(time.time()) - 60 * (len(MINUTES) + 6)
        lines = [
            f"{series} {int(value(minute))} {(start + 60 * minute) * 1000}\n"
            for series, value in (*PAST.values(), *HARMLESS.items())
            for minute in MINUTES
        ]
        return "".join([*lines, f"past_start_seconds {start}\n"]).encode()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(page())

        def log_message(self, *_):
            pass

    with HTTPServer((LOOPBACK, 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield f"{LOOPBACK}:{server.server_port}"
        finally:
            server.shutdown()


@pytest.fixture(scope="module")
def token(maar):
    return account_token(maar.kube, "prometheus", role=f"{RELEASE}-metrics-reader")


@pytest.fixture(scope="module")
def prometheus(maar, addresses, token, tmp_path_factory):
    folder = tmp_path_factory.mktemp("prometheus")
    alerts = {"enabled": True, "longWaitSeconds": 0, "manyEvictedPods": 0}
    touchy = render(maar.kube, metrics={"alerts": alerts})["PrometheusRule", "x-alerts"]
    (folder / "rules.json").write_text(json.dumps(touchy["spec"]))
    with serving_the_past() as past:
        targets = {address: {"job": job} for job, address in (addresses | {"past": past}).items()}
        rules = [folder / "rules.json"]
        with Prometheus(folder, targets, rule_files=rules, interval="1s", token=token) as it:
            # A rate needs a sample from before the work.
            wait_for(it, 'count(up == 1) + count(maar_leader{job!="past"} == 1)', {(): 6})
            yield it


@pytest.fixture(scope="module")
def work(maar, prometheus):
    """In the queue `a`: 12 GPUs run, after a preemption, and a gang of 3 is over the cap."""
    kube, scene = maar.kube, Scene(maar.kube)
    scene.queue("a", capability={"cpu": "100", "memory": "1Ti", GPU: "12"})
    kube.patch(kinds.QUEUE, "a", {"metadata": {"annotations": {keys.BUDGET: f"{GPU}=1k"}}})
    wait_until(lambda: kube.get(kinds.QUEUE, "a").get("status", {}).get("state"))
    wait_for(prometheus, 'sum(maar_evicted_pods_total{queue_name="a"})', {(): 0})
    scene.gang("low", 12, minimum=1, gpu=1, memory="1Gi", group={"queue": "a"})
    scene.wait_for({"low": 12})
    scene.gang("high", 2, gpu=1, memory="1Gi", group={"queue": "a", "priority": 9})
    scene.wait_for({"low": 10, "high": 2})
    scene.gang("late", 3, gpu=1, group={"queue": "a"})
    for name, code in {"good": 0, "bad": 1}.items():
        worker = task(pod_template=template(run_time="0s", exit_code=code))
        SubmittedJob(kube, scene.namespace, worker, name=name)
    return scene


def wait_for(prometheus, query, expected, *labels):
    __tracebackhide__ = True
    wait_until(
        lambda: prometheus.values(query, *labels) == expected,
        describe=lambda: f"{query} gives {prometheus.values(query, *labels)}",
    )


def queries_of(panel, queue=".*"):
    variables = {"$queue": queue, "$__rate_interval": "5m", "$__range": "5m"}
    return {
        target["legendFormat"]: re.sub(r"\$\w+", lambda name: variables[name[0]], target["expr"])
        for target in panel["targets"]
    }


def test_only_the_service_is_installed_by_default(maar):
    objects = render(maar.kube)
    assert not {kind for kind, _ in objects} & {"ServiceMonitor", "PrometheusRule", "ConfigMap"}
    assert objects["Service", "x-metrics"]["metadata"]["annotations"]["prometheus.io/scrape"]
    assert "--enable-metrics" in pod_of(objects, "operator")["containers"][0]["args"]
    objects = render(maar.kube, metrics={"enabled": False})
    assert ("Service", "x-metrics") not in objects
    assert "--enable-metrics" not in pod_of(objects, "operator")["containers"][0]["args"]
    with pytest.raises(LocalClusterError, match=r"needs metrics\.enabled=true"):
        render(maar.kube, metrics={"enabled": False, "alerts": {"enabled": True}})


def test_the_service_monitor_leads_to_both_ports_of_the_operators_pods(rendered):
    monitor, service = (rendered[kind, "x-metrics"] for kind in ("ServiceMonitor", "Service"))
    pods = rendered["Deployment", "x-operator"]["spec"]["template"]["metadata"]["labels"]
    assert (
        monitor["spec"]["selector"]["matchLabels"].items() <= service["metadata"]["labels"].items()
    )
    assert service["spec"]["selector"].items() <= pods.items()
    ports = {each["name"]: each["port"] for each in service["spec"]["ports"]}
    assert [ports[each["port"]] for each in monitor["spec"]["endpoints"]] == [8080, 8081]
    assert "annotations" not in service["metadata"]
    assert monitor["metadata"]["labels"]["release"] == "prometheus"
    assert rendered["ConfigMap", "x-dashboard"]["metadata"]["labels"]["grafana_dashboard"] == "1"


@pytest.mark.parametrize(
    ("title", "legend", "labels", "expected"),
    [
        ("Waiting gangs", "gangs", (), {(): 1}),
        ("Waiting pods", "pods", (), {(): 3}),
        ("Waiting gangs by reason", "{{reason}}", ("reason",), {"OverQuota": 1}),
        ("CPU by queue", "{{queue_name}}", ("queue_name",), {"a": 12}),
        ("Memory by queue", "{{queue_name}}", ("queue_name",), {"a": 12 * 2**30}),
        ("Devices by queue", "{{queue_name}} {{resource}}", ("resource",), {GPU: 12}),
        ("PodGroups", "Running", (), {(): 2}),
        ("Leaders", "{{component}}", ("component",), {"scheduler": 1, "operator": 1}),
    ],
)
def test_a_panel_shows_the_true_value(prometheus, work, panels, title, legend, labels, expected):
    wait_for(prometheus, queries_of(panels[title], "a")[legend], expected, *labels)


def test_what_happened_is_counted_once(prometheus, work):
    wait_for(prometheus, 'maar_evicted_pods_total{queue_name="a"} > 0', {"preempt": 2}, "cause")
    wait_for(prometheus, "sum(volcano_eviction_transactions_total)", {(): 1})
    wait_for(prometheus, 'maar_gang_wait_seconds_count{queue_name="a"}', {(): 2})
    pods = {"Watched": 19, "Assumed": 16, "Bound": 16}
    wait_for(prometheus, "volcano_task_scheduling_latency_milliseconds_count", pods, "stage")
    wait_for(prometheus, "volcano_scheduling_stage_duration_milliseconds_count", {(): 16})
    created = "volcano_controller_job_to_pod_creation_latency_milliseconds_count"
    wait_for(prometheus, created, {(): 2})
    wait_for(prometheus, "volcano_job_completed_phase_count", {work.key("good"): 1}, "job_name")
    wait_for(prometheus, "volcano_job_failed_phase_count", {work.key("bad"): 1}, "job_name")


def test_every_query_of_the_dashboard_returns_numbers(prometheus, work, panels):
    def shows(query, legend):
        rows = prometheus.query(query)
        named = {*re.findall(r"{{(\w+)}}", legend)}
        return rows and all(value >= 0 and named <= labels.keys() for labels, value in rows)

    queries = [each for panel in panels.values() for each in queries_of(panel).items()]

    def blank():
        return [query for legend, query in queries if not shows(query, legend)]

    wait_until(lambda: not blank(), describe=blank)


def test_the_manual_lists_every_metric_with_its_labels_and_every_alert(
    prometheus, work, addresses, rules, token
):
    rows = re.findall(r"^\| `((?:maar|volcano)_\S+)` \|(.*?)\|", MANUAL, re.MULTILINE)
    # This cluster has no NamespaceQueue and no suspect node. Unit tests scrape those.
    absent = "maar_namespace_queue_", "maar_node_suspect"
    listed = {
        name: {*re.findall(r"`(\w+)`", labels)}
        for name, labels in rows
        if not name.startswith(absent)
    }

    def matches():
        pages = "".join(
            http_get(f"http://{addresses[job]}/metrics", token=token)
            for job in ("scheduler", "operator")
        )
        families = re.findall(r"^# TYPE (\w+) .*\n\w+({.*})?", pages, re.MULTILINE)
        served = {name: {*re.findall(r'(\w+)="', labels)} - {"le"} for name, labels in families}
        assert {k: v for k, v in served.items() if not k.startswith("process_")} == listed
        return True

    wait_until(matches)
    assert re.findall(r"^\| `(Maar\w+)`", MANUAL, re.MULTILINE) == list(rules) == list(PAST)


def test_a_standby_adds_to_no_sum(prometheus, work, addresses):
    served = '{job="standby", __name__=~"maar_.*|volcano_.*"}'
    wait_for(prometheus, served, {"maar_leader": 0}, "__name__")
    assert http_get(f"http://{addresses['standby']}/healthz") == "ok\n"


@pytest.mark.parametrize("alert", PAST)
def test_an_alert_fires_on_lasting_trouble_alone_and_clears(prometheus, rules, alert):
    start = prometheus.values("last_over_time(past_start_seconds[1h])")[()]
    span = {"start": start, "end": start + 60 * MINUTES[-1], "step": 60}
    needed = int(parse_duration(rules[alert]["for"]) // 60)
    firing = []
    for series in prometheus.api("query_range", query=rules[alert]["expr"], **span)["result"]:
        true = {(moment - start) // 60 for moment, _ in series["values"]}
        if minutes := [m for m in MINUTES if true >= {*range(m - needed, m + 1)}]:
            firing.append(minutes)
            assert not {"once", "fault"} & {*series["metric"].values()}
    (minutes,) = firing
    assert TROUBLE.start + needed <= minutes[0] < TROUBLE.stop
    assert minutes[-1] < MINUTES[-1]


def test_real_trouble_raises_alerts_that_name_it(maar, prometheus, work):
    scene = Scene(maar.kube)
    scene.gang("broken", 2)
    wait_until(lambda: scene.status("broken").get("phase") == "Running")
    maar.kube.delete(kinds.POD, scene.key("broken-0"))
    with refusing_bindings(maar.kube, scene.key("refused-0")):
        scene.gang("refused")
        wait_until(lambda: prometheus.query('maar_scheduler_errors_total{job="scheduler"} > 0'))

    def described():
        alerts = prometheus.api("alerts")["alerts"]
        return "\n".join(
            f"{e['labels']['alertname']}: {e['annotations']['description']}" for e in alerts
        )

    for text in (
        'MaarSchedulerErrors: It has had errors of the kind "bind"',
        'MaarGangBelowMinimum: The queue "default" has 1 such',
        'MaarLongWait: A gang in the queue "a" has waited for ',
        'MaarFrequentEvictions: The queue "a" lost ',
    ):
        wait_until(lambda text=text: text in described(), describe=described)
    wait_until(lambda: "Down" not in described(), describe=described)


def test_series_go_with_their_objects(maar, prometheus, work):
    """It ends the work that the tests above look at."""
    labels = ('queue_name="a"', 'queue="a"', 'job_id="low"', 'job_name=~".*(good|bad).*"')
    ours = " or ".join(f'count({{job=~"scheduler|operator", {each}}})' for each in labels)
    # A failed scrape hides every series too.
    scraped = 'sum(maar_leader{job=~"scheduler|operator"}) == 2'
    wait_until(lambda: prometheus.query(ours))
    for name in ("good", "bad"):
        maar.kube.delete(kinds.JOB, work.key(name))
    work.__exit__()
    wait_for(prometheus, f"({scraped}) unless ({ours})", {(): 2})
