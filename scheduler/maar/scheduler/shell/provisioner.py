"""Keeps one ProvisioningRequest for each gang that lacks nodes, and none for any other."""

import asyncio
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple
from weakref import WeakKeyDictionary

import msgspec

from maar.api import kinds
from maar.api.autoscaling import CONSUMED_CLASS, CONSUMED_REQUEST, PROVISIONING_REQUEST
from maar.api.kinds import Object, key_of, object_key
from maar.api.times import parse_time
from maar.runtime.errors import ApiError, ConflictError, NotFoundError, RefusedError
from maar.runtime.informer import Informer
from maar.runtime.ratelimit import RateLimit
from maar.runtime.store import Index
from maar.runtime.workqueue import WorkQueue
from maar.scheduler.actions.autoscaling.signals import Signals, lacks_nodes
from maar.scheduler.cluster.gangs import Gang
from maar.scheduler.cluster.pods import Pod
from maar.scheduler.cluster.waits import Blocker, Wait
from maar.scheduler.shell.context import Context
from maar.scheduler.shell.provisioning_request import (
    MOST_POD_SETS,
    PREFIX,
    Request,
    progress_of,
    request_for,
)

_SCHEDULER_LABEL = "maar.dev/scheduler-name"
_PROBE_SECONDS = 3
_RETRY_SECONDS = 60
_PAUSES = (Blocker.ERROR, Blocker.EXTENDER)


class _Note(NamedTuple):
    text: str = ""
    is_requested: bool = False
    """If not, the gang's pods ask for nodes in the ordinary way."""


class Provisioner:
    """It asks nothing of the API server until a class is set, or a request's trace is found."""

    def __init__(
        self, context: Context, signals: Signals, scheduler_name: str, on_fault: Callable[[], None]
    ) -> None:
        self.fault = ""
        """Why no request can be made in this cluster."""
        self._context = context
        self._core = context.core
        self._signals = signals
        self._on_fault = on_fault
        self._labels = {_SCHEDULER_LABEL: scheduler_name[:63].rstrip(".-")}
        self._selector = f"{_SCHEDULER_LABEL}={self._labels[_SCHEDULER_LABEL]}"
        self._informer: Informer[Object] = Informer(
            context.client,
            PROVISIONING_REQUEST,
            msgspec.json.decode,
            optional=True,
            labelSelector=self._selector,
        )
        self._requests = Index(self._informer.store, key=key_of, groups=_gang_keys)
        self._informer.store.subscribe(self._request_changed)
        self._notes: WeakKeyDictionary[Gang, _Note] = WeakKeyDictionary()
        self._work = WorkQueue("ProvisioningRequests")
        self._rate = RateLimit(per_second=20, burst=50)
        self._needed = asyncio.Event()
        if any(_request_of(pod).startswith(PREFIX) for pod in _waiting_pods(context)):
            self._needed.set()

    @property
    def is_on(self) -> bool:
        return bool(self._core.rules.autoscaler.provisioning_class)

    def changed(self, keys: Iterable[str]) -> None:
        if self.is_on:
            self._needed.set()
        for key in keys if self._needed.is_set() else ():
            self._work.add(key)

    def amend(self, gang: Gang, wait: Wait) -> Wait | None:
        """The reason, with how the gang's request stands. None while that is still open."""
        if not (self.is_on and gang.missing and wait.blocker is Blocker.NODES):
            return wait
        if (note := self._notes.get(gang)) is None:
            return None
        if not note.text:
            return wait
        return replace(
            wait,
            blocker=Blocker.PROVISIONING if note.is_requested else wait.blocker,
            message=f"{wait.message}. {note.text}",
            gist=(*(wait.gist or (wait.message,)), note.text),
        )

    async def run(self) -> None:
        await self._needed.wait()
        await self._probe()
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._work.run(self._reconcile, workers=2))
            while self.fault:
                await asyncio.sleep(_PROBE_SECONDS)
                if self.is_on:
                    await self._probe()
            tasks.create_task(self._informer.run())

    async def _probe(self) -> None:
        fault = ""
        try:
            await self._context.client.list(PROVISIONING_REQUEST, labelSelector=self._selector)
        except NotFoundError:
            crd = f"{PROVISIONING_REQUEST.plural}.{PROVISIONING_REQUEST.group}"
            fault = f"the cluster lacks the CRD {crd} (v1); install it with the autoscaler"
        except RefusedError as error:
            fault = str(error)
        except ApiError:
            fault = self.fault
        if fault != self.fault:
            self.fault = fault
            self._on_fault()
            self.changed(self._core.cluster.gangs)

    def _request_changed(self, old: Object | None, new: Object | None) -> None:
        for key in _gang_keys(new or old or {}):
            self._work.add(key)

    async def _reconcile(self, key: str) -> None:
        if not self.fault:
            await self._informer.store.synced.wait()
        await self._context.while_leading()
        gang = self._core.cluster.gangs.get(key)
        if gang and (_is_undecided(gang) or self._signals.is_open(gang)):
            return
        wanted = self._wanted(gang) if gang else None
        note = wanted if isinstance(wanted, _Note) else None
        if isinstance(wanted, Request) and gang:
            note = await self._keep(gang, wanted)
        kept = wanted if isinstance(wanted, Request) and note and note.is_requested else None
        if gang:
            await self._mark(gang, kept)
            self._note(gang, note)
        for body in list(self._requests[key].values()):
            if not (kept and kept.name == body["metadata"]["name"]):
                await self._delete(body)

    def _wanted(self, gang: Gang) -> Request | _Note | None:
        """A note says why a gang that lacks nodes gets no request."""
        rules = self._core.rules
        if not (self.is_on and gang.group and gang.missing and lacks_nodes(gang)):
            return None
        if not (minimum := self._signals.minimum_of(gang, rules)):
            return None
        names = map(_request_of, gang.waiting.values())
        if any(name and not name.startswith(PREFIX) for name in names):
            return _Note()  # Its own controller has made one.
        if self.fault:
            return _no_request(self.fault)
        if len({batch[0].shape for batch in minimum}) > MOST_POD_SETS:
            return _no_request(f"the gang has over {MOST_POD_SETS} kinds of pod")
        groups = rules.groups_open_to(gang)
        return request_for(gang.group, minimum, rules.autoscaler, groups, self._labels)

    async def _keep(self, gang: Gang, wanted: Request) -> _Note:
        body = self._informer.store.get(object_key(gang.namespace, wanted.name))
        if body is None:
            try:
                await self._create(wanted)
            except RefusedError as error:
                self._work.add_after(gang.key, _RETRY_SECONDS)
                await self._delete_templates(wanted.body)
                return _no_request(str(error)[:300])
        progress = progress_of(body or {})
        if body and progress.ended_at:
            if (pause := parse_time(progress.ended_at) + _RETRY_SECONDS - time.time()) > 0:
                self._work.add_after(gang.key, pause)
            else:
                await self._delete(body)
        return _Note(f'ProvisioningRequest "{wanted.name}" {progress.text}', is_requested=True)

    async def _create(self, request: Request) -> None:
        await self._rate.wait()
        # The templates come first: the autoscaler cannot act on a request without them.
        for kind, body in (
            *((kinds.POD_TEMPLATE, template) for template in request.templates),
            (PROVISIONING_REQUEST, request.body),
        ):
            with suppress(ConflictError):
                await self._context.client.create(kind, body)

    async def _delete(self, body: Object) -> None:
        # The request goes last, so that a scheduler that is killed in between finds it again.
        await self._delete_templates(body)
        uid = body["metadata"]["uid"]
        await self._context.client.delete(PROVISIONING_REQUEST, key_of(body), uid=uid)

    async def _delete_templates(self, request: Object) -> None:
        client = self._context.client
        for pod_set in request["spec"]["podSets"]:
            key = object_key(request["metadata"]["namespace"], pod_set["podTemplateRef"]["name"])
            with suppress(RefusedError):
                template = await client.get(kinds.POD_TEMPLATE, key)
                if template and _SCHEDULER_LABEL in template["metadata"].get("labels", ()):
                    await client.delete(kinds.POD_TEMPLATE, key, uid=template["metadata"]["uid"])

    async def _mark(self, gang: Gang, request: Request | None) -> None:
        """A waiting pod that kept the marks of a request that is gone would never get a node."""
        members = set(request.pods) if request else set()
        for pod in list(gang.waiting.values()):
            marks: Object = dict.fromkeys((CONSUMED_REQUEST, CONSUMED_CLASS))
            if request and pod in members:
                marks[CONSUMED_REQUEST] = request.name
                marks[CONSUMED_CLASS] = request.body["spec"]["provisioningClassName"]
            name = _request_of(pod)
            if name != (marks[CONSUMED_REQUEST] or "") and (not name or name.startswith(PREFIX)):
                patch = {"metadata": {"uid": pod.view.metadata.uid, "annotations": marks}}
                with suppress(NotFoundError):
                    await self._context.client.patch(kinds.POD, pod.key, patch)

    def _note(self, gang: Gang, note: _Note | None) -> None:
        old = self._notes.pop(gang, None)
        if note is not None:
            self._notes[gang] = note
        if note != old:
            self._context.report(gang.key)


def _is_undecided(gang: Gang) -> bool:
    """It has had no turn yet, is being bound, or pauses for an extender or after an error.

    Its request stays: a second one would bring a second set of nodes.
    """
    if gang.group is None:
        return False
    if gang.missing:
        return bool(gang.waiting) and (gang.wait is None or gang.wait.blocker in _PAUSES)
    return not all(pod.is_bound for pod in gang.placed.values())


def _no_request(why: str) -> _Note:
    return _Note(f"It has no ProvisioningRequest: {why}")


def _request_of(pod: Pod) -> str:
    return pod.view.metadata.annotations.get(CONSUMED_REQUEST, "")


def _waiting_pods(context: Context) -> Iterable[Pod]:
    return (pod for gang in context.core.cluster.gangs.values() for pod in gang.waiting.values())


def _gang_keys(request: Object) -> list[str]:
    metadata = request.get("metadata", {})
    owners = (o for o in metadata.get("ownerReferences", ()) if o["kind"] == kinds.POD_GROUP.name)
    return [object_key(metadata["namespace"], owner["name"]) for owner in owners]
