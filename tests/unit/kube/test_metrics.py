"""The page of metrics, its server, and what the operator puts on it."""

import asyncio
import socket
import subprocess
import sys

import pytest

from maar.api.job import Job
from maar.kube.metrics import Exporter, Family, Histogram, Page, exponential
from maar.kube.process import FatalError, serve_health
from maar.kube.store import Store
from maar.local.children import LOOPBACK
from maar.operator.caches import Caches
from maar.operator.metrics import ControllerMetrics
from tests.support.objects import job
from tests.support.scrapes import Scrape


def test_only_the_jobs_that_ended_last_have_series(monkeypatch):
    monkeypatch.setattr("maar.operator.metrics.MOST_JOBS_WITH_SERIES", 2)
    caches = Caches(Store(), Store(), Store(), Store(), Store(), Store())
    phases = ["Completed"] * 5 + ["Failed", "Running"]
    for day, phase in enumerate(phases, 1):
        state = {"phase": phase, "lastTransitionTime": f"2020-01-0{day}T00:00:00Z"}
        each = Job.model_validate(job(f"j{day}", queue="q") | {"status": {"state": state}})
        caches.jobs.put(each.key, each)
    exporter = Exporter("operator", "")
    with exporter.leading(ControllerMetrics(caches).collect):
        scrape = Scrape(asyncio.run(exporter.scrape(full=True)))
    assert scrape("volcano_job_completed_phase_count") == {"default/j5 q": 1}
    assert scrape("volcano_job_failed_phase_count") == {"default/j6 q": 1}
    assert Scrape(asyncio.run(exporter.scrape(full=True))).mentions("q") == [], "it no longer leads"


def test_a_port_that_is_taken_is_named_with_its_flag():
    async def serve(address):
        async with serve_health(
            "", ready=bool, exporter=Exporter("scheduler", address), client=object()
        ):
            pass

    with socket.create_server((LOOPBACK, 0)) as taken:
        address = f"{LOOPBACK}:{taken.getsockname()[1]}"
        with pytest.raises(FatalError, match=f"cannot listen on --listen-address {address}"):
            asyncio.run(serve(address))


def test_a_label_stays_text_and_a_bucket_includes_its_bound():
    name, page, histogram = 'a"} 1\nb\\', Page(), Histogram(exponential(1, 4, 3))
    for value in (-5, 2, 9):
        histogram.observe(value)
    page.add(Family("h", "", ("name",), "histogram"), histogram, name)
    scrape = Scrape(asyncio.run(page.encode(full=True)))
    buckets = [scrape.value("h_bucket", name=name, le=le) for le in ("1", "2", "4", "+Inf")]
    assert (buckets, scrape("h_sum")) == ([1, 2, 2, 3], {name: 11})


def test_nothing_of_them_is_imported_when_metrics_are_off():
    code = "import sys, maar.scheduler.main, maar.operator.main; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-P", "-c", code], text=True).split()
    ours = ("prometheus_client", "maar.kube.metrics", "maar.scheduler.metrics")
    assert [each for each in modules if each.startswith(ours)] == []
