"""Keeps one ProvisioningRequest for each gang that lacks nodes, and none for any other."""

import asyncio
import time
from collections.abc import Callable, Collection, Iterable
from itertools import chain
from typing import NamedTuple
from weakref import WeakKeyDictionary

import msgspec

from maar.api import kinds
from maar.api.autoscaling import ATOMIC_CLASS, PROVISIONING_REQUEST, AutoscalerSettings
from maar.api.kinds import Object, key_of, object_key
from maar.api.times import parse_time
from maar.kube.errors import ApiError, NotFoundError, RefusedError
from maar.kube.informer import Informer
from maar.kube.store import Index
from maar.kube.workqueue import WorkQueue
from maar.scheduler.autoscaling.hard_rules import may_be_confined
from maar.scheduler.autoscaling.signals import Signals, lacks_nodes
from maar.scheduler.autoscaling.topology import Domain, HiddenTopology, Prospects
from maar.scheduler.cache.diagnosis import Diagnosis, Reason
from maar.scheduler.cache.gangs import Gang
from maar.scheduler.cache.pods import Pod
from maar.scheduler.cache.subjobs import SubJob
from maar.scheduler.placement.members import PodSet
from maar.scheduler.runtime.autoscalers.provisioning_domain import DomainChoice, warning_of
from maar.scheduler.runtime.autoscalers.provisioning_request import (
    MOST_POD_SETS,
    PREFIX,
    RETRY_SECONDS,
    ProvisioningRequest,
    Stage,
    alike_pods,
    domain_of,
    progress_of,
    request_for,
)
from maar.scheduler.runtime.autoscalers.provisioning_writer import (
    SCHEDULER_LABEL,
    RequestWriter,
    request_of,
)
from maar.scheduler.runtime.context import Context

_PROBE_SECONDS = 3
# Room in other domains comes and goes without a change to the gang.
_ROOM_SECONDS = 15
_BY_DEFAULT = AutoscalerSettings(provisioning_class=ATOMIC_CLASS)
_PAUSES = (Reason.ERROR, Reason.EXTENDER)


class _Note(NamedTuple):
    text: str = ""
    is_awaited: bool = False
    """Its request may yet bring nodes. If not, its pods stay `Unschedulable`."""


class Provisioner:
    """Without a class in the settings, it asks only for gangs whose topology gets them no nodes.

    It asks nothing of the API server until a request may be needed, or the trace of one is found.
    """

    def __init__(
        self, context: Context, signals: Signals, scheduler_name: str, on_fault: Callable[[], None]
    ) -> None:
        self.fault = ""
        """Why no request can be made in this cluster."""
        self._context = context
        self._scheduler = context.scheduler
        self._signals = signals
        self._on_fault = on_fault
        self._labels = {SCHEDULER_LABEL: scheduler_name[:63].rstrip(".-")}
        self._selector = f"{SCHEDULER_LABEL}={self._labels[SCHEDULER_LABEL]}"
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
        self._writer = RequestWriter(context)
        self._topology = HiddenTopology(self._scheduler.cache, self._scheduler.framework)
        self._choices: WeakKeyDictionary[Gang, DomainChoice] = WeakKeyDictionary()
        self._needed = asyncio.Event()
        if any(request_of(pod).startswith(PREFIX) for pod in _waiting_pods(context)):
            self._needed.set()

    @property
    def is_on(self) -> bool:
        return bool(self._scheduler.framework.autoscaler.provisioning_class)

    def changed(self, keys: Collection[str]) -> None:
        gangs = filter(None, map(self._scheduler.cache.gangs.get, keys))
        if self.is_on or any(map(self._hides_topology, gangs)):
            self._needed.set()
        for key in keys if self._needed.is_set() else ():
            self._work.add(key)

    def amend(self, gang: Gang, diagnosis: Diagnosis) -> Diagnosis | None:
        """The reason, with how the gang's request stands. None while that is still open."""
        if not (diagnosis.reason is Reason.NODES and self._concerns(gang)):
            return diagnosis
        if (note := self._notes.get(gang)) is None:
            self.changed([gang.key])
            return None
        if not note.text:
            return diagnosis
        return diagnosis.noting(note.text, Reason.PROVISIONING if note.is_awaited else None)

    async def run(self) -> None:
        await self._needed.wait()
        await self._probe()
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._work.run(self._reconcile, workers=2))
            while self.fault:
                await asyncio.sleep(_PROBE_SECONDS)
                if self.is_on or self._notes:
                    await self._probe()
            tasks.create_task(self._informer.run())

    def _concerns(self, gang: Gang) -> bool:
        return bool(self.is_on and gang.missing) or self._hides_topology(gang)

    def _hides_topology(self, gang: Gang) -> bool:
        is_confined = may_be_confined(self._scheduler.cache, gang)
        return is_confined and self._scheduler.framework.node_groups.has_autoscaler

    async def _probe(self) -> None:
        fault = ""
        try:
            await self._context.client.list(PROVISIONING_REQUEST, labelSelector=self._selector)
        except NotFoundError:
            crd = PROVISIONING_REQUEST.group_resource
            fault = f"the cluster lacks the CRD {crd} (v1); install it with the autoscaler"
        except RefusedError as error:
            fault = str(error)
        except ApiError:
            fault = self.fault
        if fault != self.fault:
            self.fault = fault
            self._on_fault()
            self.changed(self._scheduler.cache.gangs)

    def _request_changed(self, old: Object | None, new: Object | None) -> None:
        for key in _gang_keys(new or old or {}):
            self._work.add(key)

    async def _reconcile(self, key: str) -> None:
        if not self.fault:
            await self._informer.store.synced.wait()
        await self._context.while_leading()
        gang = self._scheduler.cache.gangs.get(key)
        if gang and (_is_undecided(gang) or self._signals.is_open(gang)):
            return
        kept, note = await self._ask(gang) if gang else (None, None)
        if gang:
            await self._writer.mark(gang, kept)
            self._note(gang, note)
        for body in list(self._requests[key].values()):
            if not (kept and kept.name == body["metadata"]["name"]):
                await self._writer.delete(body)

    async def _ask(self, gang: Gang) -> tuple[ProvisioningRequest | None, _Note | None]:
        if not (gang.group and lacks_nodes(gang) and self._concerns(gang)):
            self._choices.pop(gang, None)
            return None, None
        minimum = self._signals.minimum_of(gang, self._scheduler.framework) if gang.missing else []
        if gang.missing and not minimum:
            return None, None
        names = map(request_of, gang.waiting.values())
        if any(name and not name.startswith(PREFIX) for name in names):
            return None, _Note()  # Its own controller has made one.
        prospects = self._prospects(gang)
        if not (prospects or (self.is_on and minimum)):
            return None, _Note()
        warning, domain, subgroups = "", None, {}
        if prospects:
            rules = self._topology.rules(gang, gang.waiting.values()).values()
            rule = min(rules, key=lambda each: bool(each.labels))
            warning = f". {warning_of(prospects, rule)}"
            domain = self._domain(gang, rule.labels[-1], prospects) if rule.labels else None
            subgroups = self._topology.of_subgroups(gang, chain(*minimum))
        why = self._obstacle(minimum, subgroups)
        if not why and (domain or not prospects):
            framework = self._scheduler.framework
            settings = framework.autoscaler if self.is_on else _BY_DEFAULT
            groups = framework.groups_open_to(gang)
            wanted = request_for(
                gang.group, minimum, settings, groups, self._labels, domain, subgroups
            )
            try:
                return wanted, await self._keep(gang, wanted, warning)
            except RefusedError as error:
                self._work.add_after(gang.key, RETRY_SECONDS)
                await self._writer.delete_templates(wanted.body)
                why = str(error)[:300]
        return None, _Note(f"It has no ProvisioningRequest{why and f': {why}'}{warning}")

    def _obstacle(self, minimum: list[PodSet], subgroups: Collection[SubJob]) -> str:
        if not minimum:
            return "only a minimum gets one"
        if any(pod.view.spec.resource_claims for pods in minimum for pod in pods):
            # Without the claims, the autoscaler would find room on nodes that lack the devices.
            return "it cannot describe pods with spec.resourceClaims"
        if self._scheduler.framework.autoscaler.provisioning_class == "":
            return "autoscaler.provisioningClass is empty"
        if len(alike_pods(minimum, subgroups)) > MOST_POD_SETS:
            each = ", counting each subgroup's apart" if subgroups else ""
            return f"the gang has over {MOST_POD_SETS} kinds of pod{each}"
        return self.fault

    def _prospects(self, gang: Gang) -> Prospects | None:
        if not self._hides_topology(gang):
            return None
        self._work.add_after(gang.key, _ROOM_SECONDS)
        if self._topology.framework is not self._scheduler.framework:
            self._topology = HiddenTopology(self._scheduler.cache, self._scheduler.framework)
        waits = ((pod, self._signals.wait_of(pod, gang)) for pod in gang.waiting.values())
        asking = [pod for pod, diagnosis in waits if diagnosis and diagnosis.reason is Reason.NODES]
        return self._topology.prospects(gang, asking)

    def _domain(self, gang: Gang, label: str, prospects: Prospects) -> Domain | None:
        # An autoscaler ignores the pods of a request, also if it does not serve the class. So
        # without a setting they get one only once they would bring no nodes anyway.
        by_default = prospects.growing if prospects.fits_across else []
        choice = self._choices.setdefault(gang, DomainChoice())
        candidates = prospects.domains if self.is_on else by_default
        return choice.choose(label, candidates, self._requests[gang.key].values(), time.time())

    async def _keep(self, gang: Gang, wanted: ProvisioningRequest, warning: str) -> _Note:
        body = self._informer.store.get(object_key(gang.namespace, wanted.name))
        if body is None:
            await self._writer.create(wanted)
        progress = progress_of(body or {})
        if body and progress.ended_at:
            if (pause := parse_time(progress.ended_at) + RETRY_SECONDS - time.time()) > 0:
                self._work.add_after(gang.key, pause)
            else:
                await self._writer.delete(body)
        where = f" for {domain}" if (domain := domain_of(wanted.body)) else ""
        text = f'ProvisioningRequest "{wanted.name}"{where} {progress.text}'
        if progress.stage is Stage.UNSEEN and not self.is_on:
            # The CRD can be there without an autoscaler that reads it.
            return _Note(f"{text}, which needs --enable-provisioning-requests{warning}")
        return _Note(text, is_awaited=progress.stage is not Stage.FOUND)

    def _note(self, gang: Gang, note: _Note | None) -> None:
        old = self._notes.pop(gang, None)
        if note is not None:
            self._notes[gang] = note
        if note != old:
            self._context.report(gang.key)


def _is_undecided(gang: Gang) -> bool:
    """It has had no cycle yet, is being bound, or pauses for an extender or after an error.

    Its request stays: a second one would bring a second set of nodes.
    """
    if gang.group is None:
        return False
    if gang.missing:
        return bool(gang.waiting) and (gang.diagnosis is None or gang.diagnosis.reason in _PAUSES)
    return not all(pod.is_bound for pod in gang.placed.values())


def _waiting_pods(context: Context) -> Iterable[Pod]:
    return (pod for gang in context.scheduler.cache.gangs.values() for pod in gang.waiting.values())


def _gang_keys(request: Object) -> list[str]:
    metadata = request.get("metadata", {})
    owners = (o for o in metadata.get("ownerReferences", ()) if o["kind"] == kinds.POD_GROUP.name)
    return [object_key(metadata["namespace"], owner["name"]) for owner in owners]
