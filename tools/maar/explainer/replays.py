"""Runs ExplainQueries one at a time, in a worker process that can be ended at any moment.

A replay cannot be interrupted from within, and holds the whole cluster in memory. Ending the
worker bounds the first, and gives the second back.
"""

import asyncio
import json
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import NoReturn, Self

import msgspec

from maar.api.kinds import Object
from maar.kube.logs import Logger
from maar.kube.queries import QueryError

log = Logger(__name__)

_LONGEST_REPLY_BYTES = 16 << 20


class Replays:
    """Namespaces take turns, and each rests for as long as its last answer took.

    So one namespace keeps the worker busy for half of the time at most.
    """

    def __init__(
        self, command: Sequence[str], *, most_seconds: float = 45, idle_seconds: float = 60
    ) -> None:
        """`command` reads a line of JSON for each query, and writes one, after any partial ones."""
        self._command = command
        self._most_seconds = most_seconds
        self._idle_seconds = idle_seconds
        self._turn = asyncio.Lock()
        self._was_used = asyncio.Event()
        self._rests_until: dict[str, float] = {}
        self._worker: asyncio.subprocess.Process | None = None

    @classmethod
    def of_worker(cls, settings: Object) -> Self:
        return cls([sys.executable, "-m", "maar.explainer.worker", json.dumps(settings)])

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._stop()

    async def answer(self, namespace: str, spec: Object) -> Object:
        await asyncio.sleep(max(self._rests_until.get(namespace, 0) - time.monotonic(), 0))
        async with self._turn:
            began = time.monotonic()
            try:
                reply = await self._ask({"namespace": namespace, "spec": spec})
            finally:
                now = time.monotonic()
                self._rests_until = {k: at for k, at in self._rests_until.items() if at > now}
                self._rests_until[namespace] = now + (now - began)
                self._was_used.set()
        if "error" in reply:
            raise QueryError(reply["error"])
        answer: Object = reply["answer"]
        return answer

    async def stop_when_idle(self) -> NoReturn:
        while True:
            await self._was_used.wait()
            self._was_used.clear()
            await asyncio.sleep(self._idle_seconds)
            async with self._turn:
                if not self._was_used.is_set():
                    await self._stop()

    async def _ask(self, question: Object) -> Object:
        if self._worker is None or self._worker.returncode is not None:
            pipe = asyncio.subprocess.PIPE
            self._worker = await asyncio.create_subprocess_exec(
                *self._command, stdin=pipe, stdout=pipe, limit=_LONGEST_REPLY_BYTES
            )
        assert self._worker.stdin
        assert self._worker.stdout
        known: Object | None = None
        try:
            async with asyncio.timeout(self._most_seconds):
                self._worker.stdin.write(msgspec.json.encode(question) + b"\n")
                while True:
                    reply = msgspec.json.decode(await self._worker.stdout.readline(), type=Object)
                    if (known := reply.get("partial")) is None:
                        return reply
        except TimeoutError:
            log.warning("A replay took too long", namespace=question["namespace"])
            await self._stop()
            if known is None:
                return {"error": f"the answer took over {self._most_seconds:g} s"}
            note = (
                f"This is as far as the explainer got in its {self._most_seconds:g} s, so other"
                " changes may start it too. An administrator's `maar explain` has no such limit."
            )
            return {"answer": known | {"notes": [*known.get("notes", ()), note]}}
        except BaseException:
            # A reply that came later would go to the next namespace.
            await self._stop()
            raise

    async def _stop(self) -> None:
        worker, self._worker = self._worker, None
        if worker:
            with suppress(ProcessLookupError):
                worker.kill()
            await worker.communicate()
