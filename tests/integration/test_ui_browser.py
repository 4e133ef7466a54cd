"""`maar ui` in Chromium, against `maar up --demo`. A script error or a CSP report fails a test."""

import re
import subprocess
import sys
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect

from maar.api import keys, kinds
from maar.local.kube import Kube
from tests.support import objects
from tests.support.actions import create_namespace, remove_work
from tests.support.jobs import SubmittedJob
from tests.support.ui import chromium, gpu_task, served
from tests.support.waiting import TIMEOUT, wait_until

pytestmark = pytest.mark.extended
expect.set_options(timeout=TIMEOUT * 1000)

MARKUP = "<img src=x onerror=alert(1)><script>alert(2)</script>"
VIEWS = {
    "/": ".node",
    "/queues": ".gauge",
    "/jobs": "tbody .work",
    "/timeline": ".bars .running",
    "/usage": ".steps",
    "/settings": "tbody pre",
}


@pytest.fixture(scope="module")
def kube(tools, tmp_path_factory):
    directory = tmp_path_factory.mktemp("demo")
    maar = [sys.executable, "-m", "maar.cli"]
    subprocess.run(
        [*maar, "up", "--demo", "--nodes=21", "--detach", f"--dir={directory}"], check=True
    )
    kube = Kube(directory / "kubeconfig", tools, cache=directory)
    yield kube
    kube.close()
    subprocess.run([*maar, "down", f"--dir={directory}"], check=True)


@pytest.fixture(scope="module")
def ui(kube):
    with served(kube.kubeconfig) as ui:
        yield ui


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@contextmanager
def opened(browser, ui):
    faults = []
    with browser.new_context(base_url=ui.origin) as context:
        page = context.new_page()
        page.set_default_timeout(TIMEOUT * 1000)
        page.on("pageerror", faults.append)
        page.on("dialog", faults.append)
        page.on("console", lambda m: "Content Security" in m.text and faults.append(m.text))
        page.on("request", lambda r: r.url.startswith(ui.origin) or faults.append(r.url))
        page.goto(ui.address)
        yield page
    assert faults == []


@pytest.fixture
def page(browser, ui):
    with opened(browser, ui) as page:
        yield page


@pytest.fixture
def namespace(kube):
    name = create_namespace(kube)
    yield name
    remove_work(kube, name)


def cpu_task(**template):
    return objects.task(pod_template=objects.template(cpu="100m", **template))


def test_the_cluster_shows_every_node_by_rack_and_says_why_gpus_are_idle(page):
    expect(page.locator(".rack")).to_have_count(3)
    expect(page.locator(".node")).to_have_count(21)
    expect(page.locator(".lead .answer")).to_contain_text(re.compile(r"idle while \d+ jobs? wait"))
    assert "token" not in page.url
    for label in ("language", "Booked", "Cordoned or down"):
        expect(page.locator(".legend")).to_contain_text(label)
    # Only plain idleness goes without a code or a sign.
    assert "" not in page.locator(".cells > :not(.idle)").all_text_contents()


@pytest.mark.parametrize(("path", "content"), VIEWS.items())
def test_each_view_has_its_address_and_fits_a_phone(page, path, content):
    page.set_viewport_size({"width": 360, "height": 740})
    page.goto(path)
    expect(page.locator(content).first).to_be_visible()
    expect(page.locator(".top [aria-current]")).to_have_attribute("href", path)
    expect(page.locator(".loading")).to_have_count(0)
    assert page.evaluate("() => document.documentElement.scrollWidth") == 360


def test_the_keyboard_reaches_nodes_views_and_the_search(page):
    page.locator(".node").first.focus()
    for key in ("ArrowDown", "ArrowRight", "Enter"):
        page.keyboard.press(key)
    expect(page.locator(".chosen h2")).to_contain_text("node-8")
    expect(page.locator(".node[aria-current]")).to_be_focused()
    page.keyboard.press("2")
    expect(page.locator("h1")).to_have_text("Queues")
    page.keyboard.press("/")
    page.keyboard.type("no such job 2", delay=40)
    expect(page.get_by_text("No Job matches")).to_be_visible()
    expect(page.get_by_label("Search")).to_have_value("no such job 2")
    page.go_back()
    expect(page.locator("h1")).to_have_text("Queues")


def test_the_theme_follows_the_system_until_it_is_chosen(page):
    light, dark = "rgb(243, 245, 249)", "rgb(11, 15, 23)"
    expect(page.locator("body")).to_have_css("background-color", light)
    page.emulate_media(color_scheme="dark")
    expect(page.locator("body")).to_have_css("background-color", dark)
    page.get_by_role("button", name="Theme").click()
    page.reload()
    expect(page.locator("body")).to_have_css("background-color", light)


def test_a_new_job_appears_and_its_text_stays_text(kube, page, namespace):
    page.goto(f"/jobs?search={namespace}")
    expect(page.get_by_text("No Job matches")).to_be_visible()
    job = SubmittedJob(kube, namespace, cpu_task(annotations={keys.SIMULATED_LOG: MARKUP}))
    subject = job.owner | {"namespace": namespace}
    metadata = {"name": "e", "namespace": namespace}
    kube.create(kinds.EVENT, {"metadata": metadata, "involvedObject": subject, "message": MARKUP})
    page.get_by_role("link", name=job.key).click()
    expect(page.locator(".log")).to_contain_text(MARKUP)
    expect(page.locator(".events")).to_contain_text(MARKUP)
    assert page.locator("main img, main script").count() == 0


def test_a_waiting_job_s_page_leads_with_why(kube, page, namespace):
    SubmittedJob(kube, namespace, cpu_task(nodeSelector={"pool": "absent"}))
    page.goto(f"/jobs/{namespace}/j")
    lead = page.locator("main .card").first
    expect(lead).to_contain_text("Why it waits")
    expect(lead.locator(".remedies")).to_contain_text("pool")


def test_a_running_job_has_its_place_on_the_map(kube, page, namespace):
    node = {"pool": "ours"}
    kube.create(
        kinds.NODE,
        objects.node(
            "spare",
            gpu=8,
            simulated=True,
            labels=node,
            taints=[{"key": "ours", "effect": "NoSchedule"}],
        ),
    )
    try:
        SubmittedJob(
            kube,
            namespace,
            gpu_task(1, 2, nodeSelector=node, tolerations=[{"key": "ours", "operator": "Exists"}]),
        )
        page.goto(f"/jobs/{namespace}/j")
        expect(page.locator(".node")).to_have_attribute(
            "title", re.compile(f"spare, 8 GPUs: 2 {namespace}/j ")
        )
    finally:
        remove_work(kube, namespace)
        kube.delete(kinds.NODE, "spare")


def test_actions_ask_first(kube, page, namespace):
    job = SubmittedJob(kube, namespace, cpu_task())
    job.wait_for("Running")
    page.goto(f"/jobs/{job.key}")
    page.get_by_role("button", name="Delete").click()
    expect(page.get_by_role("button", name="Cancel")).to_be_focused()
    page.keyboard.press("Enter")
    for verb, status in (("Suspend", "Aborted"), ("Resume", "Running")):
        page.get_by_role("button", name=verb).click()
        page.get_by_role("dialog").get_by_role("button", name=verb).click()
        expect(page.locator("h1")).to_contain_text(status)
    page.get_by_role("button", name="Delete").click()
    page.get_by_role("dialog").get_by_role("button", name="Delete").click()
    expect(page.locator("h1")).to_have_text("Jobs")
    assert job.get() is None
    page.go_back()
    expect(page.get_by_text("It may have been deleted")).to_be_visible()


def test_settings_can_be_applied_only_as_they_were_previewed(kube, page):
    page.goto("/settings")
    page.get_by_role("button", name="Change it").click()
    text, apply = page.locator("textarea"), page.locator("main").get_by_role("button", name="Apply")
    spec = text.input_value()
    for level in (1, 3):
        text.fill(f"{spec}verbosity: {level}")
        expect(apply).to_be_disabled()
        page.get_by_role("button", name="Preview").click()
        expect(apply).to_be_enabled()
    apply.click()
    page.get_by_role("dialog").get_by_role("button", name="Apply").click()
    wait_until(lambda: kube.get(kinds.SCHEDULER_CONFIG, "default")["spec"]["verbosity"] == 3)
    expect(page.locator("[data-key=verbosity]")).to_contain_text("SchedulerConfig")


def test_a_tenant_is_told_what_is_forbidden_and_then_that_the_server_is_gone(kube, browser):
    with (
        served(kube.kubeconfig.with_name("kubeconfig-ada"), "-n", "language") as ui,
        opened(browser, ui) as page,
    ):
        expect(page.get_by_text("You may not see the nodes")).to_be_visible()
        expect(page.locator(".lead .answer")).to_contain_text("idle")
        for path in ("/queues", "/jobs", "/timeline", "/usage"):
            page.goto(path)
            expect(page.locator(VIEWS[path]).first).to_be_visible()
            expect(page.locator(".heading")).to_contain_text("namespace language")
            expect(page.locator(".loading")).to_have_count(0)
            assert "vision/" not in page.content()
        ui.process.terminate()
        expect(page.get_by_role("alert")).to_contain_text("run it again")
        assert ui.process.wait(TIMEOUT) == 0
