"""The calls for one question about one gang."""

import asyncio
from collections.abc import Callable, Iterator
from functools import partial
from typing import TypeVar

import numpy as np
from msgspec import Raw

from maar.config.extender import VolcanoExtender
from maar.kube.allowlist import ExternalCallError
from maar.kube.errors import ApiError
from maar.kube.logs import Logger
from maar.scheduler.cache.nodes import Nodes
from maar.scheduler.cache.pods import Pod
from maar.scheduler.decisions import ExtenderRequest
from maar.scheduler.framework.interfaces import MAX_SCORE, one_line
from maar.scheduler.plugins.extenders import Answer, Candidates, Extenders
from maar.scheduler.runtime.extenders import protocol
from maar.scheduler.runtime.extenders.endpoint import Endpoint
from maar.scheduler.runtime.extenders.objects import WholeObjects
from maar.scheduler.runtime.extenders.volcano_calls import VolcanoCalls

log = Logger(__name__)

T = TypeVar("T")

_PODS_AT_ONCE = 4
_POINTS_PER_SCORE = int(MAX_SCORE) // 10
# Scores outside 0 to 10 count as they do in kube-scheduler, up to what an integer score can take.
_MOST_POINTS = 10**9
_MOST_REASONS = 4


class Exchange:
    """Each pod is asked about by itself, since an extender may read, or write, any part of it."""

    def __init__(
        self, extenders: Extenders, endpoints: list[Endpoint], objects: WholeObjects, nodes: Nodes
    ) -> None:
        self._extenders = extenders
        self._endpoints = endpoints
        self._objects = objects
        self._volcano = {
            each: VolcanoCalls(each, objects, nodes)
            for each in endpoints
            if isinstance(each.config, VolcanoExtender)
        }
        self._silent: dict[tuple[Endpoint, str], str] = {}
        """A verb that gave no reply is not waited for again, for each further pod."""
        self._warned: set[Endpoint] = set()

    async def answers(self, question: ExtenderRequest) -> dict[str, Answer]:
        by_pod: dict[str, Answer] = {}
        distinct: dict[Answer, Answer] = {}

        async def work(remaining: Iterator[tuple[Pod, Candidates]]) -> None:
            for pod, candidates in remaining:
                answer = await self._answer(pod, candidates)
                by_pod[pod.view.metadata.uid] = distinct.setdefault(answer, answer)

        remaining = iter([(pod, nodes) for pods, nodes in question.parts for pod in pods])
        async with asyncio.TaskGroup() as workers:
            for _ in range(_PODS_AT_ONCE):
                workers.create_task(work(remaining))
        return by_pod

    async def _answer(self, pod: Pod, candidates: Candidates) -> Answer:
        endpoints = [self._endpoints[place] for place in self._extenders.asked_about(pod)]
        try:
            if not (body := await self._objects.pod(pod)):
                return Answer(candidates, failure="the pod was deleted")
            passed, refusals = await self._filter(endpoints, pod, body, candidates.names)
            points = await self._prioritize(endpoints, pod, body, passed)
        except ExternalCallError as error:
            return Answer(candidates, failure=str(error))
        except ApiError as error:
            why = one_line(str(error))
            return Answer(candidates, failure=f"cannot read what the extenders need: {why}")
        codes = {why: code for code, why in enumerate(dict.fromkeys(refusals.values()), 1)}
        scores = [max(-_MOST_POINTS, min(points.get(n, 0), _MOST_POINTS)) for n in candidates.names]
        return Answer(
            candidates,
            bytes(codes[refusals[name]] if name in refusals else 0 for name in candidates.names),
            tuple(codes),
            np.array(scores, np.float64).tobytes() if any(scores) else b"",
        )

    async def _filter(
        self, endpoints: list[Endpoint], pod: Pod, body: Raw, names: list[str]
    ) -> tuple[list[str], dict[str, str]]:
        """Each extender sees what those before it passed. Returns the rest with their reasons."""
        refusals: dict[str, str] = {}
        for endpoint in endpoints:
            config = endpoint.config
            if not (config.filter_verb and names):
                continue
            read = partial(protocol.read_filtered, asked=names, by_name=config.node_cache_capable)
            try:
                if volcano := self._volcano.get(endpoint):
                    filtered = await volcano.filter(pod, body, names)
                else:
                    filtered = await self._call(endpoint, config.filter_verb, body, names, read)
            except ExternalCallError as error:
                self._warn(endpoint, config.filter_verb, pod, error)
                if config.ignorable:
                    continue
                raise ExternalCallError(f"{endpoint} failed: {error}") from None
            refusals |= _refusals(endpoint, names, filtered)
            names = [name for name in names if name in filtered.passed]
        return names, refusals

    async def _prioritize(
        self, endpoints: list[Endpoint], pod: Pod, body: Raw, names: list[str]
    ) -> dict[str, float]:
        """As in kube-scheduler, a lone node needs no score, and a failure only gives none."""
        points: dict[str, float] = {}
        for endpoint in endpoints if len(names) > 1 else ():
            if verb := endpoint.config.prioritize_verb:
                try:
                    scores = await self._points(endpoint, pod, body, names)
                except ExternalCallError as error:
                    self._warn(endpoint, verb, pod, error)
                    continue
                for name, score in scores:
                    points[name] = points.get(name, 0) + score
        return points

    async def _points(
        self, endpoint: Endpoint, pod: Pod, body: Raw, names: list[str]
    ) -> list[tuple[str, float]]:
        """Volcano's scores are points as they are."""
        if volcano := self._volcano.get(endpoint):
            return await volcano.scores(pod, body, names)
        config = endpoint.config
        scores = await self._call(
            endpoint, config.prioritize_verb, body, names, protocol.read_scores
        )
        return [(name, score * config.weight * _POINTS_PER_SCORE) for name, score in scores]

    async def _call(
        self, endpoint: Endpoint, verb: str, pod: Raw, names: list[str], read: Callable[[bytes], T]
    ) -> T:
        whole = None if endpoint.config.node_cache_capable else await self._objects.nodes(names)
        async with endpoint.slots:
            if why := self._silent.get((endpoint, verb)):
                raise ExternalCallError(why)
            try:
                reply = await endpoint.post(verb, protocol.pod_request(pod, names, whole))
            except ExternalCallError as error:
                self._silent[endpoint, verb] = str(error)
                raise
        return read(protocol.body_of(reply))

    def _warn(self, endpoint: Endpoint, verb: str, pod: Pod, error: ExternalCallError) -> None:
        if endpoint not in self._warned:
            self._warned.add(endpoint)
            url = endpoint.config.url_of(verb)
            log.warning("An extender failed", url=url, pod=pod.key, error=error)


def _refusals(endpoint: Endpoint, names: list[str], filtered: protocol.Filtered) -> dict[str, str]:
    """An extender may give each node a reason of its own. Only the first few are kept."""
    said = {name: filtered.reasons.get(name, "") for name in names if name not in filtered.passed}
    plain = f"refused by {endpoint}"
    first = list(filter(None, dict.fromkeys(said.values())))[:_MOST_REASONS]
    shown = {each: f"{plain}: {one_line(each)}" for each in first}
    return {name: shown.get(each, plain) for name, each in said.items()}
