"""The calls to an extender that speaks Volcano's protocol."""

import asyncio
from collections.abc import Iterator

import msgspec
from msgspec import Raw

from maar.config.extender import VolcanoExtender
from maar.kube.allowlist import ExternalCallError
from maar.kube.logs import Logger
from maar.scheduler.cache.gangs import Gang
from maar.scheduler.cache.nodes import Nodes
from maar.scheduler.cache.pods import Pod
from maar.scheduler.runtime.extenders import protocol, volcano_protocol
from maar.scheduler.runtime.extenders.endpoint import Endpoint
from maar.scheduler.runtime.extenders.objects import WholeObjects

log = Logger(__name__)

_NODES_AT_ONCE = 16


class VolcanoCalls:
    """For one question about one gang. All its pods are shown the same state of each node."""

    def __init__(self, endpoint: Endpoint, objects: WholeObjects, nodes: Nodes) -> None:
        self._endpoint = endpoint
        self._objects = objects
        self._nodes = nodes
        self._infos: dict[str, Raw] = {}
        self._silent: dict[str, str] = {}
        """A verb that gave no reply is not waited for again, for each further node or pod."""
        self._has_warned = False

    async def filter(self, pod: Pod, body: Raw, names: list[str]) -> protocol.Filtered:
        """As in Volcano, a call that fails decides only about its own node."""
        config, task = self._endpoint.config, _task(pod, body)
        infos, filtered = await self._infos_of(names), protocol.Filtered(set(), {})
        failures: list[ExternalCallError] = []

        async def work(remaining: Iterator[str]) -> None:
            for name in remaining:
                try:
                    request = volcano_protocol.predicate_request(task, infos[name])
                    why = volcano_protocol.read_predicate(
                        await self._call(config.filter_verb, request)
                    )
                except ExternalCallError as error:
                    failures.append(error)
                    why = "" if config.ignorable else f"the call failed: {error}"
                if why:
                    filtered.reasons[name] = why
                else:
                    filtered.passed.add(name)

        remaining = iter(infos)
        async with asyncio.TaskGroup() as workers:
            for _ in range(_NODES_AT_ONCE):
                workers.create_task(work(remaining))
        if failures and not filtered.passed:
            raise failures[0]
        if failures and not self._has_warned:
            self._has_warned = True
            url = config.url_of(config.filter_verb)
            log.warning("An extender failed", url=url, pod=pod.key, error=failures[0])
        return filtered

    async def scores(self, pod: Pod, body: Raw, names: list[str]) -> list[tuple[str, float]]:
        infos = await self._infos_of(names)
        request = volcano_protocol.prioritize_request(_task(pod, body), infos.values())
        verb = self._endpoint.config.prioritize_verb
        return volcano_protocol.read_scores(await self._call(verb, request))

    async def _infos_of(self, names: list[str]) -> dict[str, Raw]:
        """Of those that still exist."""
        whole = await self._objects.nodes(names)
        for name in names:
            if name not in self._infos and name in whole and name in self._nodes.by_name:
                node = self._nodes.by_name[name]
                self._infos[name] = volcano_protocol.node_info(node, whole[name])
                # Each has all of its pods in it, and the core must not wait for thousands.
                await asyncio.sleep(0)
        return {name: self._infos[name] for name in names if name in self._infos}

    async def _call(self, verb: str, request: bytes) -> bytes:
        async with self._endpoint.slots:
            if why := self._silent.get(verb):
                await asyncio.sleep(0)
                raise ExternalCallError(why)
            try:
                reply = await self._endpoint.post(verb, request)
            except ExternalCallError as error:
                self._silent[verb] = str(error)
                raise
        return protocol.body_of(reply)


async def enqueue_refusal(endpoint: Endpoint, gang: Gang) -> str:
    """Empty if the gang may be admitted. Otherwise it follows the extender's name."""
    config = endpoint.config
    assert isinstance(config, VolcanoExtender)
    try:
        async with endpoint.vote_slots:
            if gang.group is None:
                return "was not asked, as the PodGroup was deleted"
            request = volcano_protocol.enqueueable_request(gang)
            reply = await endpoint.post(config.enqueueable_verb, request)
        is_rejected = volcano_protocol.read_vote(protocol.body_of(reply)) < 0
    except ExternalCallError as error:
        url = config.url_of(config.enqueueable_verb)
        log.warning("An extender failed", url=url, gang=gang.key, error=error)
        return "" if config.ignorable else f"failed: {error}"
    return "does not let it be admitted" if is_rejected else ""


def _task(pod: Pod, body: Raw) -> Raw:
    return Raw(msgspec.json.encode(volcano_protocol.task_info(pod, body)))
