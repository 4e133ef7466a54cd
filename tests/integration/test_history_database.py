"""What the history stores and reports, on SQLite and on a real PostgreSQL."""

import copy
import random
import sqlite3
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import func, select, text

from maar.api.times import format_time
from maar.history import schema, store
from maar.history.database import Database, DatabaseError, postgresql_url, sqlite_url
from maar.history.observations import SeenPod
from maar.history.records import PodSet
from maar.history.replay import jobs_of
from maar.kube.queries import QueryError
from tests.support.objects import GPU
from tests.support.paths import ROOT
from tests.support.recorded import T0, end, gpu_seconds, items, page, record
from tests.support.recorded import seen_gang as gang
from tests.support.recorded import seen_pod as pod


@pytest.fixture(params=["sqlite", "postgresql"])
def database(request, tmp_path):
    if request.param == "sqlite":
        url = sqlite_url(tmp_path / "history.db")
    else:
        url = postgresql_url(request.getfixturevalue("postgresql").new_database())
    with closing(Database(url)) as opened:
        opened.migrate()
        yield opened


def outcomes(database):
    found = sorted(items(database), key=lambda each: each["attempt"])
    return [(each["outcome"], each["pods"]) for each in found]


def test_the_migrations_make_the_schema_and_can_run_again(database):
    database.migrate()
    with database.reading() as connection:
        assert compare_metadata(MigrationContext.configure(connection), schema.metadata) == []


def test_a_newer_maars_database_is_refused(database):
    with database.writing() as connection:
        connection.execute(text("UPDATE alembic_version SET version_num = '999'"))
    with pytest.raises(DatabaseError, match="not one that this version of Maar knows"):
        database.migrate()


def test_a_database_of_the_first_migration_opens_and_carries_on(tmp_path):
    with closing(sqlite3.connect(tmp_path / "old.db")) as connection:
        connection.executescript((ROOT / "tests/support/history-1.sql").read_text())
    with closing(Database(sqlite_url(tmp_path / "old.db"))) as database:
        database.migrate()
        running, failed = items(database)
        assert (failed["user"], failed["reason"], failed["exitCode"]) == ("ada", "OOMKilled", 137)
        assert (running["outcome"], running["nodes"]) == ("Running", ["n"])
        assert store.running_pods(database) == ({"b": "lab/train"}, T0 + 500)
        record(database, gang("lab/train", pod("b", 200, 1000, gpus=2, version="1")))
        assert gpu_seconds(database) == {"q": 2 * 90 + 2 * 800}
        assert len(page(database)["gaps"]) == 1


def test_an_attempt_tells_who_what_where_when_and_how(database):
    failure = end(3610, "Failed", reason="OOMKilled", message="Pod b failed", exit_code=137)
    pods = pod("a", 10, end(3610, "Deleted"), gpus=4), pod("b", 10, failure, gpus=4, node="m")
    record(database, gang("lab/train", *pods, ended=end(3611, "Failed", reason="MaxRetryReached")))
    (attempt,) = items(database, "lab")
    del attempt["id"], attempt["uid"]
    assert attempt == {
        **{"namespace": "lab", "kind": "Job", "name": "train", "attempt": 1, "user": "ada"},
        **{"queue": "q", "priorityClass": "", "pods": 2, "nodes": ["m", "n"], "estimated": False},
        **{"submitted": format_time(T0), "queued": format_time(T0)},
        **{"started": format_time(T0 + 10), "ended": format_time(T0 + 3610)},
        **{"outcome": "Failed", "reason": "OOMKilled", "message": "Pod b failed", "exitCode": 137},
        **{"resources": {GPU: "8"}, "resourceHours": {GPU: 8}},
    }


CASES = {
    "stages are one attempt": (
        gang("a/j", pod("1", 0, 10), pod("2", 50, 60), ended=end(60)),
        [("Completed", 2)],
    ),
    "a replaced member is part of it": (
        gang("a/j", pod("1", 0, 90), pod("2", 0, end(10, "Lost")), pod("3", 20, 90)),
        [("Completed", 3)],
    ),
    "an eviction ends it": (
        gang("a/j", pod("1", 0, end(10, "Preempted")), pod("2", 50)),
        [("Preempted", 1), ("Running", 1)],
    ),
    "a restart may overlap the last": (
        gang(
            "a/j",
            *(pod("1", 0, end(30, "Deleted")), pod("2", 20, version="1")),
            entered={"Restarting": 15},
        ),
        [("Restarted", 1), ("Running", 1)],
    ),
    "the Job says why its pods were deleted": (
        gang("a/j", pod("1", 0, end(10, "Deleted")), ended=end(11, "Aborted")),
        [("Aborted", 1)],
    ),
    "enough successes outweigh a failure": (
        gang("a/j", pod("1", 0, end(5, "Failed")), pod("2", 0, 10), ended=end(10)),
        [("Completed", 2)],
    ),
    "a wait that is called off is one too": (
        gang("a/j", pod("1", 0, end(10, "Preempted")), ended=end(500, "Aborted")),
        [("Preempted", 1), ("Aborted", 0)],
    ),
    "a Job that never ran": (gang("a/j", ended=end(5, "Deleted")), [("Deleted", 0)]),
    "its pods may yet be seen": (gang("a/j", ended=end(5, "Failed"), is_settled=False), []),
}


def test_where_attempts_begin_and_end_and_that_seeing_them_again_adds_nothing(database):
    for name, (seen, expected) in CASES.items():
        with database.writing() as connection:
            for table in (schema.attempts, schema.pods):
                connection.execute(table.delete())
        for _ in range(2):
            record(database, copy.deepcopy(seen))
            assert outcomes(database) == expected, name


def test_the_time_limit_is_the_reason_even_if_a_pod_failed_of_it(database):
    killed = pod("1", 0, end(60, "Failed", reason="Error", exit_code=143))
    record(database, gang("a/j", killed, ended=end(61, "Failed", reason="TimeLimit")))
    assert [(each["outcome"], each["reason"]) for each in items(database)] == [
        ("Failed", "TimeLimit")
    ]


@pytest.mark.parametrize(
    ("job", "outcome", "seconds"),
    [
        ({}, "Unknown", 100),
        ({"ended": end(300, "Aborted"), "entered": {"Aborted": 300}}, "Aborted", 300),
    ],
)
def test_a_pod_that_went_unseen_counts_until_it_is_known_to_have_run(
    database, job, outcome, seconds
):
    record(database, gang("a/j", pod("1", 0)))
    record(database, gang("a/j", SeenPod(uid="1", gang="a/j", end=end(100, "Unknown")), **job))
    (attempt,) = items(database)
    assert (attempt["outcome"], attempt["estimated"]) == (outcome, True)
    assert gpu_seconds(database) == {"q": seconds}


def test_a_job_that_ran_unseen_and_left_no_pods_is_estimated_once(database):
    declared = [PodSet(resources={GPU: 2}, most=3)]
    job = {"ended": end(110, "Aborted"), "entered": {"Running": 10}, "pod_sets": declared}
    for _ in range(2):
        record(database, gang("a/j", **job, unwatched_until=T0 + 200))
    assert [each["estimated"] for each in items(database)] == [True]
    assert gpu_seconds(database) == {"q": 600}


def test_a_resize_counts_from_when_it_is_seen_and_a_shared_claim_once(database):
    shared = {"a/claim": {GPU: 8}}
    record(database, gang("a/j", pod("1", 0, shared=shared), pod("2", 0, 50, shared=shared)))
    record(database, gang("a/j", pod("1", 0, gpus=3, seen=T0 + 40)))
    assert gpu_seconds(database, now=100) == {"q": 50 + 40 + 3 * 60 + 8 * 100}


@pytest.mark.parametrize("seed", range(2))
def test_any_window_is_clipped_exactly_whatever_the_order_of_the_news(database, seed):
    chance, runs, news = random.Random(seed), [], []
    for index in range(40):
        key, user = f"{chance.choice('ab')}/j{index // 3}", f"u{index // 3 % 3}"
        start, queue, gpus = chance.randrange(900), chance.choice("qr"), chance.randint(1, 8)
        stop = chance.choice([None, start, *chance.choices(range(start, 1000), k=4)])
        runs.append(({"queue": queue, "namespace": key[0], "user": user}, start, stop, gpus))
        for ended in (None, stop, stop):
            news.append(gang(key, pod(str(index), start, ended, gpus=gpus, queue=queue), user=user))
    chance.shuffle(news)
    for each in news:
        record(database, each)
    for _ in range(15):
        since, until = sorted(chance.sample(range(-10, 1200), 2))
        by, namespace = chance.choice(["queue", "namespace", "user"]), chance.choice(["", "a"])
        expected = Counter()
        for who, start, stop, gpus in runs:
            if namespace in ("", who["namespace"]):
                last = min(1100 if stop is None else stop, until)
                expected[who[by]] += gpus * max(last - max(start, since), 0)
        found = gpu_seconds(database, namespace, by=by, since=since, until=until, now=1100)
        assert found == +expected


def test_two_writers_charge_a_pod_once(database):
    def write(_):
        for index in range(10):
            record(database, gang(f"a/j{index}", pod(str(index), 0, 10)))

    with ThreadPoolExecutor(2) as threads:
        list(threads.map(write, range(2)))
    assert (len(items(database)), gpu_seconds(database)) == (10, {"q": 100})


def test_a_year_of_terabytes_does_not_overflow(database):
    record(database, gang("a/j", pod("1", 0, resources={"memory": 2**50, "cpu": 1500})))
    (row,) = items(database, report="Usage", now=3600 * 8760)
    assert row["resourceHours"] == {"cpu": 1.5 * 8760, "memory": 2**20 * 8760}


def test_steps_divide_hours_and_waits(database):
    record(database, gang("a/j", pod("1", 1800, 5400, gpus=2)), gang("a/k", pod("2", 600, 600)))
    rows = items(database, report="Usage", since=0, until=9000, step_seconds=3600)
    assert [
        (row["until"], row["resourceHours"], row["attemptsStarted"], row["meanWaitSeconds"])
        for row in rows
    ] == [(format_time(T0 + 3600), {GPU: 1}, 2, 1200), (format_time(T0 + 7200), {GPU: 1}, 0, None)]


def test_pages_hold_everything_once(database):
    users = ["", *(f"u{index}" for index in range(6))]
    record(database, *(gang(f"a/j{u}", pod(f"p{u}", 0, 500), user=u) for u in users))
    assert len({each["id"] for each in items(database, limit=2)}) == 7
    spec = {"report": "Usage", "by": "user", "since": 0, "until": 500, "step_seconds": 1}
    assert "continue" in page(database, **spec)
    assert Counter(row["user"] for row in items(database, **spec)) == dict.fromkeys(users, 500)


def test_filters_take_text_as_text(database):
    record(
        database,
        gang("a/one", pod("1", 0, 10, node="m")),
        gang("a/two", pod("2", 100, end(200, "Failed"), queue="r"), user="o'brien%", created=50),
        gang("b/three", pod("3", 300), created=300),
    )
    for spec, names in [
        ({}, "three two one"),
        ({"namespace": "a"}, "two one"),
        ({"namespace": "a", "name": "three"}, ""),
        ({"queue": "r"}, "two"),
        ({"user": "o'brien%"}, "two"),
        ({"user": "%"}, ""),
        ({"name": "\0' OR 1=1"}, ""),
        ({"node": "m"}, "one"),
        ({"outcome": "Running"}, "three"),
        ({"since": 20, "until": 60}, "two"),
    ]:
        assert [each["name"] for each in items(database, **spec)] == names.split(), spec


def test_a_bad_query_names_its_fault(database):
    for spec, fault in [
        ({"next_page": "9" * 19 + "-" + "0" * 24}, "spec.continue"),
        ({"report": "Usage", "since": 0, "step_seconds": 1}, "choose a step"),
        ({"report": "Usage", "node": "n"}, "select by queue or user"),
    ]:
        with pytest.raises(QueryError, match=fault):
            page(database, **spec)


def test_retention_drops_what_is_old_for_good_and_keeps_later_usage_exact(database):
    def old():
        return gang("a/old", pod("1", 0, 10), ended=end(10))

    record(database, old(), gang("a/long", pod("2", 5)), gang("a/late", pod("3", 50, 150)))
    store.mark_seen(database, T0 + 20, [(T0 + 12, T0 + 20)])
    assert not store.drop_some(database, before=T0 + 100)
    assert not store.drop_some(database, before=T0)
    record(database, old(), gang("a/found", pod("4", 1, 120)))
    assert [each["name"] for each in items(database, since=0)] == ["long", "late", "found"]
    assert gpu_seconds(database, since=0, now=200) == {"q": 100 + 50 + 20}
    answer = page(database, since=0)
    assert (answer["gaps"], answer["recordedSince"]) == ([], format_time(T0 + 100))
    with database.reading() as connection:
        assert connection.scalar(select(func.min(schema.totals.c.at))) == T0 + 50


def test_a_replay_asks_again_for_what_was_preempted_and_not_for_the_lost_work(database):
    zone = {"nodeSelector": {"zone": "a"}}
    first = pod("1", 110, end(150, "Preempted"))
    again = (pod(uid, 200, 500, gpus=2, constraints=zone) for uid in "23")
    record(database, gang("a/j", first, *again, created=100), gang("a/k", pod("4", 0, 80)))
    found = []
    for job in jobs_of(items(database, report="Replay"), since=T0 + 30):
        (task,) = job["spec"]["tasks"]
        times = (each["metadata"]["annotations"].popitem()[1] for each in (job, task["template"]))
        found.append((*times, task["replicas"], task["template"]["spec"].get("nodeSelector")))
    assert found == [("70s", "300s", 2, {"zone": "a"}), ("0s", "50s", 1, None)]


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://maar:hunter2",
        "postgresql://maar:x@hunter2@{address}/a",
        "hunter2",
        "mysql://maar:hunter2@{address}/a",
        "postgres://maar:hunter2@{address}/a",
        "postgresql://hunter2:hunter2@{address}/a",
        "postgresql://{address}/a?user=hunter2&password=hunter2",
    ],
)
def test_no_error_holds_the_password(postgresql, url):
    address = postgresql.new_database().split("@")[1].split("/")[0]
    with pytest.raises(DatabaseError) as refusal:
        Database(postgresql_url(url.format(address=address))).migrate()
    assert "hunter2" not in str(refusal.getrepr(chain=True, style="no"))
