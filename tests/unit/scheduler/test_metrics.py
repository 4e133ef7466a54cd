"""What a scrape says about the core, in virtual time."""

import asyncio

import pytest

from maar.api import cards, kinds
from maar.kube.metrics import Exporter
from maar.scheduler import decisions
from maar.scheduler.metrics.observer import Observer
from tests.support import devices
from tests.support.fair_share import HOUR, put_queue
from tests.support.objects import GPU, node
from tests.support.scrapes import Scrape
from tests.support.world import START, World, policy

GIB = 2**30


class ObservedWorld(World):
    def restart(self):
        super().restart()
        self.observer = Observer(self.scheduler, lambda: self.now)
        self.exporter = Exporter("scheduler", "")

    def settle(self, **options):
        made = super().settle(**options)
        self.observer.advance()
        return made

    def scrape(self, *, full=True):
        self.settle()
        with self.exporter.leading(self.observer.collect):
            return Scrape(asyncio.run(self.exporter.scrape(full=full)))

    def apply(self, decision):
        self.observer.on_decision(decision)
        if isinstance(decision, decisions.Evicted):
            for pod in decision.victims:
                self.observer.on_record("Evicted", pod.gang, {"pod": pod.key})
        super().apply(decision)


def test_recent_use_and_budgets():
    world = ObservedWorld(node("n", gpu=4))
    put_queue(world, "q", budget=f"{GPU}=3", period="day")
    world.gang("runs", gpu=2, group={"queue": "q"})
    world.advance(2 * HOUR)
    world.gang("waits", gpu=1, group={"queue": "q"})
    scrape = world.scrape()
    assert scrape("maar_queue_recent_resource_hours", GPU) == {"q": pytest.approx(3.984, abs=1e-3)}
    assert scrape("maar_queue_budget_resource_hours", GPU) == {"q": 3}
    assert scrape("maar_queue_budget_spent_resource_hours", GPU) == {"q": pytest.approx(4)}
    assert scrape("maar_queue_budget_renewal_timestamp_seconds") == {"q": 1_000_080_000}
    assert scrape("maar_waiting_gangs") == {"q OverBudget": 1}


def test_the_public_page_has_no_text_that_a_tenant_chose():
    world = ObservedWorld(node("n", gpu=4))
    world.queue("secret-queue")
    world.gang("secret-space/secret-gang", group={"queue": "secret-queue"})
    for name, spec in {"waits": {}, "bound": {"nodeName": "n", "schedulerName": "x"}}.items():
        container = {"name": "c", "resources": {"requests": {f"secret.example/{name}": "1"}}}
        world.pod(name, containers=[container], **spec)
    public = world.scrape(full=False)
    assert "secret" not in str(public.samples)
    assert public.value("maar_cluster_capacity", resource=GPU) == 4


@pytest.mark.parametrize(
    ("size", "idle", "stranded"),
    [
        pytest.param({"gpu": 0}, 8, 0, id="nobody wants a GPU"),
        pytest.param({"gpu": 2, "cpu": 2}, 6, 0, id="all can be used"),
        pytest.param({"gpu": 3, "cpu": 2}, 5, 2, id="two are too few"),
        pytest.param({"gpu": 1, "cpu": 2}, 7, 4, id="CPU runs out"),
        pytest.param({"gpu": 1, "memory": "8Gi"}, 7, 6, id="memory runs out"),
    ],
)
def test_gpus_that_more_such_pods_could_not_use_are_stranded(size, idle, stranded):
    world = ObservedWorld(node("n", cpu=8, gpu=8), node("cordoned", gpu=8, unschedulable=True))
    world.gang("g", **size)
    public = world.scrape(full=False)
    assert public.value("maar_idle_gpus", resource=GPU) == idle
    # The mix has rounded sizes.
    assert public.value("maar_stranded_gpus", resource=GPU) == pytest.approx(stranded, rel=0.05)


def test_what_such_pods_leave_of_each_shared_card_is_stranded():
    world = ObservedWorld(devices.vgpu_node("n"))
    world.gang("g", **devices.limits(devices.vgpu(percentage=80)))
    page = world.scrape()
    assert page.value("maar_idle_gpus", resource=cards.VGPU_NUMBER) == 1.2
    assert page.value("maar_stranded_gpus", resource=cards.VGPU_NUMBER) == 0.4


def test_a_queues_books_are_in_volcanos_units():
    world = ObservedWorld(node("n", cpu=8, gpu=4))
    world.queue("a", weight=3, capability={"cpu": "6", GPU: "3"})
    world.queue("b", guarantee={"resource": {"memory": "4Gi"}})
    world.gang("runs", 2, gpu=1, memory="1Gi", group={"queue": "a"})
    world.settle()
    world.gang("waits", 2, gpu=1, group={"queue": "a"})
    scrape = world.scrape()
    assert scrape("volcano_queue_allocated_milli_cpu") == {"a": 2000}
    assert scrape("volcano_queue_allocated_memory_bytes") == {"a": 2 * GIB}
    assert scrape("volcano_queue_allocated_scalar_resources", "a") == {GPU: 2000, "pods": 2}
    assert scrape("volcano_queue_request_scalar_resources", "a") == {GPU: 4000, "pods": 4}
    assert scrape("volcano_queue_deserved_scalar_resources", "a") == {GPU: 3000}
    assert scrape("volcano_queue_capacity_milli_cpu") == {"a": 6000}
    assert scrape("volcano_queue_real_capacity_milli_cpu") == {
        "a": 6000,
        "b": 8000,
        "default": 8000,
    }
    reach = {"a": 12 * GIB, "b": 16 * GIB, "default": 12 * GIB}
    assert scrape("volcano_queue_real_capacity_memory_bytes") == reach
    assert scrape("volcano_queue_weight") == {"a": 3, "b": 1, "default": 1}
    assert scrape("volcano_queue_overused") == {}
    assert scrape("volcano_job_share", "default") == {"runs": 0.5}
    assert scrape("maar_cluster_allocated") == {"cpu": 2, "memory": 2 * GIB, GPU: 2, "pods": 2}


def test_a_parent_includes_its_childrens_resources_but_not_their_gangs():
    world = ObservedWorld(node("n"), policy=policy(swap={"proportion": "capacity"}))
    world.queue("top", deserved={"cpu": "4"}, capability={"cpu": "3"})
    world.queue("leaf", parent="top", deserved={"cpu": "1"})
    world.gang("runs", 2, group={"queue": "leaf"})
    world.gang("waits", 2, group={"queue": "leaf"})
    scrape = world.scrape()
    assert scrape("volcano_queue_allocated_milli_cpu") == {"top": 2000, "leaf": 2000}
    assert scrape("volcano_queue_request_milli_cpu") == {"top": 4000, "leaf": 4000}
    assert scrape.value("volcano_queue_real_capacity_milli_cpu", queue_name="leaf") == 3000
    assert scrape("volcano_queue_share") == {"top": 0.5, "leaf": 2, "default": 1}
    assert scrape("volcano_queue_overused") == {"leaf": 1}
    assert scrape("maar_waiting_gangs") == {"leaf OverQuota": 1}


def test_a_gang_with_a_provisioning_request_is_counted_as_its_pods_say():
    world = ObservedWorld(node("n"))
    world.gang("large", cpu=5)
    assert world.scrape()("maar_waiting_gangs") == {"default Unschedulable": 1}
    said = {"type": "PodScheduled", "status": "False", "reason": "WaitingForProvisioning"}
    world.put(kinds.POD, world.pods["default/large-0"] | {"status": {"conditions": [said]}})
    assert world.scrape()("maar_waiting_gangs") == {"default WaitingForProvisioning": 1}


def test_waiting_gangs_are_counted_by_reason_and_return_to_zero():
    world = ObservedWorld(node("n"))
    world.gang("elastic", 6, minimum=2, group={"runs": 100})
    world.settle()
    world.gang("blocked", 3)
    world.gang("other/blocked", 2, group={"queue": "missing"})
    world.advance(40)
    scrape = world.scrape()
    assert scrape("maar_waiting_gangs") == {"default Unschedulable": 1, " QueueUnavailable": 1}
    assert scrape("maar_waiting_pods") == {"default": 5, "": 2}
    assert scrape("maar_longest_wait_seconds") == {"default": 40, "": 40}
    assert scrape("volcano_queue_inqueue_milli_cpu") == {"default": 3000}
    assert scrape.value("volcano_unschedule_job_count") == 2
    assert scrape("volcano_unschedule_task_count") == {"blocked": 5}

    for name in ("elastic", "blocked", "other/blocked"):
        world.remove(name)
    scrape = world.scrape()
    assert scrape.value("maar_waiting_gangs", queue_name="default", reason="Unschedulable") == 0
    for name in (
        "maar_waiting_pods",
        "maar_longest_wait_seconds",
        "volcano_queue_inqueue_milli_cpu",
    ):
        assert scrape.value(name, queue_name="default") == 0
    assert scrape.mentions("blocked") == scrape.mentions("elastic") == []


def test_a_wait_counts_once_and_never_includes_the_time_that_the_gang_ran():
    world = ObservedWorld(node("n"))
    world.gang("first", 4, group={"runs": 70})
    world.settle()
    world.gang("second", 6, minimum=2)
    world.advance(1000)
    scrape = world.scrape()
    assert scrape("maar_gang_wait_seconds_count") == {"default": 2}
    assert scrape("maar_gang_wait_seconds_sum") == {"default": 70}
    assert scrape.value("maar_gang_wait_seconds_bucket", queue_name="default", le="60") == 1
    labels = {"job_name": "second", "queue": "default", "job_namespace": "default"}
    assert scrape.value("volcano_e2e_job_scheduling_duration", **labels) == 70_000
    assert scrape.value("volcano_e2e_job_scheduling_start_time", **labels) == START
    assert scrape("volcano_task_scheduling_latency_milliseconds_sum") == {"Assumed": 4 * 70_000}

    world.delete(kinds.NODE, "n")
    for index in range(6):
        world.delete(kinds.POD, f"second-{index}")
        world.pod(f"second-{index}", group="second", cpu=1)
    world.advance(5)
    assert world.scrape()("maar_longest_wait_seconds") == {"default": 5}
    world.node("n")
    assert world.scrape()("maar_gang_wait_seconds_sum") == {"default": 75}


def test_resource_seconds_count_what_ran_between_two_scrapes():
    world = ObservedWorld(node("n", gpu=2))
    world.gang("brief", 2, cpu="500m", gpu=1, group={"runs": 7})
    world.gang("lasting", 1, cpu=2)
    world.advance(60)
    used = world.scrape()("maar_queue_resource_seconds_total", "default")
    assert used == {"cpu": 7 + 120, GPU: 14, "pods": 14 + 60}


@pytest.mark.parametrize(("queue", "cause"), [("default", "preempt"), ("other", "reclaim")])
def test_evictions_are_charged_to_the_victims_queue(queue, cause):
    actions = "enqueue, allocate, gangpreempt, gangreclaim"
    world = ObservedWorld(node("n"), policy=policy(actions))
    world.grace_seconds = 30
    world.queue("other")
    world.gang("victim", 4, minimum=1)
    world.settle()
    world.gang("urgent", 2, group={"queue": queue, "priority": 9})
    scrape = world.scrape()
    assert scrape("maar_evicted_pods_total") == {f"{cause} default": 2}
    assert scrape("volcano_eviction_transactions_total") == {f"gang{cause}": 1}
    assert scrape.value("volcano_pod_preemption_victims") == (2 if cause == "preempt" else 0)
    world.advance(31)
    assert world.scrape().value("volcano_pod_preemption_victims") == 0
    victim = world.cache.gangs["default/victim"]
    world.observer.on_record("Evicted", victim, {"pod": next(iter(victim.placed))})
    assert world.scrape()("maar_evicted_pods_total", "default") == {cause: 2, "shuffle": 1}


def test_the_members_of_a_gang_that_is_given_up_count_as_released():
    world = ObservedWorld(node("n", cpu=3))
    world.gang("broken", 3)
    world.settle()
    world.delete(kinds.POD, "broken-0")
    world.pod("broken-0", group="broken", cpu=2)
    world.advance(3600)
    assert world.scrape()("maar_evicted_pods_total") == {"release default": 2}


def test_every_series_goes_with_its_queue_and_a_namesake_starts_afresh():
    world = ObservedWorld(node("n"))
    world.queue("brief")
    world.gang("job", group={"queue": "brief"})
    world.advance(10)
    assert "maar_gang_wait_seconds_count" in world.scrape().mentions("brief")
    world.remove("job")
    world.delete(kinds.QUEUE, "brief")
    assert world.scrape().mentions("brief") == []
    world.queue("brief")
    assert world.scrape()("maar_queue_resource_seconds_total") == {}


def test_series_for_single_gangs_are_bounded_and_totals_are_not(monkeypatch):
    monkeypatch.setattr("maar.scheduler.metrics.gangs.MOST_GANGS_WITH_SERIES", 2)
    world = ObservedWorld(node("n"))
    for name in "mlkjihgfedcba":
        world.gang(name)
        world.advance(1)
    world.end("m")
    scrape = world.scrape()
    assert {*scrape("volcano_e2e_job_scheduling_start_time")} == {
        f"{name} default default" for name in "lkhg"
    }
    assert scrape.value("maar_gangs_without_series") == 9
    assert scrape("maar_waiting_pods") == {"default": 8}


def test_made_up_resources_add_few_series():
    world = ObservedWorld(node("n"))
    for index in range(40):
        requests = {f"example.com/r{index}": "1"}
        containers = [{"name": "a", "resources": {"requests": requests}}]
        world.gang(f"g{index}", containers=containers)
    assert (
        len(world.scrape()("volcano_queue_request_scalar_resources").keys() - {"default pods"})
        == 16
    )


def test_the_cluster_may_change_during_a_scrape(monkeypatch):
    monkeypatch.setattr("maar.kube.metrics._SLICE_SECONDS", -1)
    world = ObservedWorld(node("n"))
    for index in range(30):
        world.queue(f"q{index}")
        world.gang(f"g{index}", group={"queue": f"q{index}"})
    world.settle()

    async def scrape_while_deleting():
        scrapes = asyncio.gather(*(world.exporter.scrape(full=True) for _ in range(2)))
        for index in range(30):
            await asyncio.sleep(0)
            world.remove(f"g{index}")
            world.delete(kinds.QUEUE, f"q{index}")
            world.settle()
        assert not scrapes.done(), "it did not give way to other tasks"
        return await scrapes

    with world.exporter.leading(world.observer.collect):
        first, second = asyncio.run(scrape_while_deleting())
    assert first is second
    assert Scrape(first)("maar_leader") == {"scheduler": 1}
