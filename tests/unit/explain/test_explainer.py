"""How the explainer shares its worker. A small program stands in for the replays."""

import asyncio
import os
import sys
import time
from functools import wraps

import pytest

from maar.explainer.replays import Replays
from maar.kube.queries import QueryError

WORKER = """
import json, os, sys, time
for line in sys.stdin:
    question = json.loads(line)
    if question["spec"].get("crash"):
        sys.exit(1)
    for partial in question["spec"].get("partials", ()):
        print(json.dumps({"partial": partial}), flush=True)
    time.sleep(question["spec"].get("seconds", 0))
    print(json.dumps({"answer": {"for": question["namespace"], "pid": os.getpid()}}), flush=True)
"""
COMMAND = [sys.executable, "-S", "-c", WORKER]


def with_loop(test):
    return wraps(test)(lambda: asyncio.run(asyncio.wait_for(test(), 60)))


def is_alive(pid):
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return False
    return True


@with_loop
async def test_a_namespace_that_keeps_asking_waits_behind_the_others_and_rests():
    order = []

    async def ask(namespace, times):
        for _ in range(times):
            order.append((await replays.answer(namespace, {"seconds": 0.05}))["for"])

    async with Replays(COMMAND) as replays:
        await asyncio.gather(ask("eager", 3), ask("a", 1), ask("b", 1))
        assert order == ["eager", "a", "b", "eager", "eager"]
        began = time.monotonic()
        await ask("alone", 3)
        assert time.monotonic() - began >= 5 * 0.05


@with_loop
async def test_an_answer_that_takes_too_long_goes_to_nobody_else():
    async with Replays(COMMAND, most_seconds=1.5) as replays:
        with pytest.raises(QueryError, match="took over"):
            await replays.answer("slow", {"seconds": 60})
        assert (await replays.answer("next", {}))["for"] == "next"


@with_loop
async def test_an_answer_that_takes_too_long_is_given_as_far_as_it_got():
    partials = [{"reason": "full"}, {"reason": "full", "place": 2, "notes": ["old"]}]
    async with Replays(COMMAND, most_seconds=1.5) as replays:
        assert (await replays.answer("quick", {"partials": partials}))["for"] == "quick"
        answer = await replays.answer("slow", {"partials": partials, "seconds": 60})
        assert (answer["place"], answer["notes"][0]) == (2, "old")
        assert "as far as the explainer got in its 1.5 s" in answer["notes"][1]
        with pytest.raises(QueryError, match="took over"):
            await replays.answer("next", {"seconds": 60})


@with_loop
async def test_a_crash_costs_one_answer():
    async with Replays(COMMAND) as replays:
        with pytest.raises(ValueError, match="truncated"):
            await replays.answer("unlucky", {"crash": True})
        assert (await replays.answer("next", {}))["for"] == "next"


@with_loop
async def test_the_worker_ends_when_nobody_asks():
    async with Replays(COMMAND, idle_seconds=0.01) as replays:
        stopping = asyncio.create_task(replays.stop_when_idle())
        pid = (await replays.answer("a", {}))["pid"]
        while is_alive(pid):
            await asyncio.sleep(0.01)
        assert (await replays.answer("a", {}))["pid"] != pid
        stopping.cancel()
