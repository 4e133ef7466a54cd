"""Short-lived query objects, between a client and a server in this process."""

import asyncio
import dataclasses
from contextlib import contextmanager

import pytest

from maar.api import kinds
from maar.kube.errors import NotFoundError
from maar.kube.queries import NotInstalledError, QueryError, UnansweredError, ask
from maar.kube.query_server import LARGEST_ANSWER_BYTES, MOST_PER_NAMESPACE, QueryServer
from tests.support.actions import backdate_crds, create_namespace
from tests.support.waiting import wait_for_value, wait_until

KIND = kinds.HISTORY_QUERY


@pytest.fixture(scope="module")
def kube(control_plane):
    backdate_crds(control_plane.kube)
    return control_plane.kube


@contextmanager
def serving(kube, answer, **options):
    running = kube.begin(QueryServer(kube.client, KIND, answer, **options).run())
    try:
        yield
    finally:
        running.cancel()


def asked(kube, namespace, name="", **options):
    return kube.run(ask(kube.client, KIND, namespace, {"name": name}, **options))


def query(namespace, **metadata):
    return {"metadata": {"generateName": "q-", "namespace": namespace, **metadata}}


async def echo(namespace, spec):
    match spec.get("name"):
        case "refused":
            raise QueryError("not that")
        case "faulty":
            raise ValueError("another tenant's secret")
        case "large":
            return {"text": "x" * LARGEST_ANSWER_BYTES}
    return {"namespace": namespace, "nothing": None}


def test_a_query_gets_an_answer_or_a_reason_and_leaves_nothing(kube):
    namespace = create_namespace(kube)
    with pytest.raises(UnansweredError):
        asked(kube, namespace, seconds=0.1)
    with serving(kube, echo):
        for name, reason in [("refused", "^not that$"), ("faulty", "log$"), ("large", "too large")]:
            with pytest.raises(QueryError, match=reason):
                asked(kube, namespace, name)
        assert asked(kube, namespace) == {"namespace": namespace, "nothing": None}
    assert kube.list(KIND, namespace) == []


def test_what_is_left_behind_expires_even_with_a_finalizer(kube):
    namespace = create_namespace(kube)
    kube.create_all(KIND, [query(namespace), query(namespace, finalizers=["example.com/keep"])])
    with serving(kube, echo, lifetime_seconds=0.5):
        wait_for_value(lambda: kube.list(KIND, namespace), [])


def test_a_flood_is_cut_down_and_holds_up_no_other_namespace(kube):
    loud, quiet, begun = create_namespace(kube), create_namespace(kube), []

    async def endless_for_the_flood(namespace, spec):
        begun.append(namespace)
        return await (asyncio.Future() if namespace == loud else echo(namespace, spec))

    kube.create_all(KIND, (query(loud) for _ in range(2 * MOST_PER_NAMESPACE)))
    with serving(kube, endless_for_the_flood, workers=2):
        wait_until(lambda: begun)
        assert asked(kube, quiet)["namespace"] == quiet
        assert begun == [loud, quiet]
        assert len(kube.list(KIND, loud)) == MOST_PER_NAMESPACE


def test_a_missing_crd_is_named_and_is_not_a_missing_namespace(kube):
    absent = dataclasses.replace(KIND, plural="absentqueries")
    with pytest.raises(NotInstalledError, match=r"CRD absentqueries\.maar\.dev is missing"):
        kube.run(ask(kube.client, absent, "default", {}))
    with pytest.raises(NotFoundError, match='namespaces "absent" not found'):
        asked(kube, "absent")
