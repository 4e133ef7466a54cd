"""Answers the scheduler's ExtenderRequests, and binds through the extender that wants to."""

import asyncio
import time
from collections.abc import Coroutine

from maar.kube.allowlist import AllowListClient, ExternalCallError
from maar.kube.logs import Logger
from maar.scheduler.cache.nodes import Node
from maar.scheduler.cache.pods import Pod
from maar.scheduler.decisions import ExtenderRequest, VoteRequest
from maar.scheduler.framework.interfaces import HookError
from maar.scheduler.plugins.extenders import Answer, Extenders
from maar.scheduler.runtime.context import Context
from maar.scheduler.runtime.extenders import protocol
from maar.scheduler.runtime.extenders.endpoint import Endpoint
from maar.scheduler.runtime.extenders.exchange import Exchange
from maar.scheduler.runtime.extenders.objects import WholeObjects
from maar.scheduler.runtime.extenders.volcano_calls import enqueue_refusal

log = Logger(__name__)


class ExtenderCaller:
    def __init__(
        self, context: Context, external: AllowListClient, tasks: asyncio.TaskGroup
    ) -> None:
        self._context = context
        self._external = external
        self._tasks = tasks
        self._objects = WholeObjects(context.client, tasks)
        self._extenders: Extenders | None = None
        self._endpoints: list[Endpoint] = []
        self._exchanges: set[asyncio.Task[None]] = set()
        self._last_vote: asyncio.Task[None] | None = None
        self.follow_policy()

    def __str__(self) -> str:
        return next((str(each) for each in self._endpoints if each.config.bind_verb), "an extender")

    def follow_policy(self) -> None:
        """A new policy has every gang ask again, so the questions under way are dropped."""
        for exchange in self._exchanges:
            exchange.cancel()
        self._extenders = self._context.scheduler.framework.extenders
        configs = self._extenders.configs if self._extenders else []
        self._endpoints = [Endpoint(each, self._external) for each in configs]
        if all(each.node_cache_capable for each in configs):
            self._objects.forget_nodes()

    def ask(self, question: ExtenderRequest) -> None:
        assert self._extenders
        nodes = self._context.scheduler.cache.nodes
        exchange = Exchange(self._extenders, self._endpoints, self._objects, nodes)
        self._start(self._answer(exchange, question))

    def ask_vote(self, request: VoteRequest) -> None:
        assert self._extenders
        endpoint = next(each for each in self._endpoints if each.config is self._extenders.voter)
        self._last_vote = self._start(self._vote(endpoint, request, after=self._last_vote))

    def _start(self, call: Coroutine[None, None, None]) -> asyncio.Task[None]:
        task = self._tasks.create_task(call)
        self._exchanges.add(task)
        task.add_done_callback(self._exchanges.discard)
        return task

    async def _vote(
        self, endpoint: Endpoint, request: VoteRequest, *, after: asyncio.Task[None] | None
    ) -> None:
        try:
            refusal = await enqueue_refusal(endpoint, request.gang)
        except Exception:
            log.exception("Failed to ask the extenders", gang=request.gang.key)
            refusal = "was not asked, as the scheduler failed to"
        # Gangs ask in their order, and a quicker answer must not let one pass another.
        if after:
            await asyncio.wait([after])
        self._context.scheduler.voted(request, refusal, time.time())
        self._context.wake()

    async def _answer(self, exchange: Exchange, question: ExtenderRequest) -> None:
        try:
            answers = await exchange.answers(question)
        except Exception:
            # Whatever an extender sends, it costs only the gang that asked.
            log.exception("Failed to ask the extenders", gang=question.gang.key)
            answers = {
                pod.view.metadata.uid: Answer(nodes, failure="the scheduler failed to ask about it")
                for pods, nodes in question.parts
                for pod in pods
            }
        self._context.scheduler.answered(question, answers, time.time())
        self._context.wake()

    def may_bind(self, pod: Pod) -> bool:
        return self._extenders is not None and self._extenders.binder_of(pod) is not None

    async def bind(self, pod: Pod, node: Node) -> bool:
        if self._extenders is None or (place := self._extenders.binder_of(pod)) is None:
            return False
        endpoint = self._endpoints[place]
        request = protocol.bind_request(pod.view.metadata, node.name)
        try:
            reply = await endpoint.post(endpoint.config.bind_verb, request)
            protocol.read_bound(protocol.body_of(reply))
        except ExternalCallError as error:
            if not endpoint.config.ignorable:
                raise HookError(f"{endpoint} failed: {error}") from None
            url = endpoint.config.url_of(endpoint.config.bind_verb)
            log.warning("An extender failed", url=url, pod=pod.key, error=error)
            return False
        return True
