"""Observed: what is in use that Maar would refuse, by the webhook's and doctor's rules."""

from collections.abc import Collection, Iterable, Iterator
from itertools import islice

from pydantic import ValidationError

from maar.api import keys, kinds
from maar.api.cronjob import CronJob
from maar.api.field_errors import FieldError, field_errors_of
from maar.api.hypernode import HyperNode
from maar.api.jobflow import JobFlow, JobTemplate
from maar.api.kinds import Kind, Object
from maar.api.podgroup import PodGroup
from maar.api.queue import Queue
from maar.doctor.features import resource_findings
from maar.doctor.findings import Finding
from maar.doctor.workflows import workflow_findings
from maar.shadow.tally import MOST_LISTED
from maar.webhooks.defaults import defaulted_job
from maar.webhooks.rules.hypernode import member_faults
from maar.webhooks.rules.ignored import ignored_in_pod
from maar.webhooks.rules.job import job_faults
from maar.webhooks.rules.limits import limit_faults
from maar.webhooks.rules.podgroup import group_faults, reported_faults
from maar.webhooks.rules.queue import queue_faults

_MOST_OF_AN_OBJECT = 20
_MOST_NAMES = 5
_LONGEST_TEXT = 500
_WORKFLOWS: dict[Kind, type[CronJob | JobFlow | JobTemplate]] = {
    model.KIND: model for model in (CronJob, JobFlow, JobTemplate)
}


class Refusals:
    """Objects of a kind that have the same finding share a row."""

    def __init__(self, scheduler_names: Collection[str]) -> None:
        self._scheduler_names = set(scheduler_names)
        self._rows: dict[tuple[str, Finding], Object] = {}
        self._unlisted = 0

    def check(self, kind: Kind, key: str, old: Object | None, new: Object) -> None:
        if old is None or _checked_part(kind, old) != _checked_part(kind, new):
            found = self._findings(kind, new)
            known = self._findings(kind, old) if old and found else []
            self.add(kind.name, key, (each for each in found if each not in known))

    def add(self, kind: str, key: str, findings: Iterable[Finding]) -> None:
        for each in findings:
            finding = Finding(each.text[:_LONGEST_TEXT], each.is_warning)
            row = self._rows.get((kind, finding))
            # Warnings must leave room for refusals.
            if row is None and len(self._rows) >= MOST_LISTED // (1 + each.is_warning):
                self._unlisted += 1
                continue
            if row is None:
                effect = "warning" if each.is_warning else "refused"
                row = {"effect": effect, "kind": kind, "message": finding.text, "objects": 0}
                row = self._rows[kind, finding] = row | {"names": []}
            if key not in row["names"]:
                row["objects"] += 1
                row["names"] = [*row["names"], key][:_MOST_NAMES]

    def report(self) -> Object:
        rows = sorted(self._rows.values(), key=lambda row: (row["effect"], -row["objects"]))
        return {"count": len(rows) + self._unlisted, "items": [dict(row) for row in rows]}

    def _findings(self, kind: Kind, body: Object) -> list[Finding]:
        try:
            found = list(islice(self._all_findings(kind, body), _MOST_OF_AN_OBJECT))
        except ValidationError as error:
            found = [Finding(f"Maar cannot read it: {field_errors_of(error)[0]}")]
        return list(dict.fromkeys(found))

    def _all_findings(self, kind: Kind, body: Object) -> Iterator[Finding]:
        if kind is kinds.POD:
            is_followed = body["spec"].get("schedulerName") in self._scheduler_names
            if is_followed and keys.JOB_NAME not in body["metadata"].get("labels", {}):
                yield from (Finding(text, is_warning=True) for text in ignored_in_pod(body))
        elif kind in _WORKFLOWS:
            yield from workflow_findings(_WORKFLOWS[kind].model_validate(body))
        else:
            yield from (Finding(str(each)) for each in _admission_faults(kind, body))
            if kind in (kinds.JOB, kinds.POD_GROUP, kinds.QUEUE):
                # One that has finished may well be submitted again.
                fresh = {name: part for name, part in body.items() if name != "status"}
                yield from resource_findings(kind, fresh, self._scheduler_names, {})


def _admission_faults(kind: Kind, body: Object) -> Iterator[FieldError]:
    if kind is kinds.JOB:
        job = defaulted_job(body)
        yield from list(limit_faults(job.spec)) or job_faults(job)
    elif kind is kinds.POD_GROUP:
        group = PodGroup.model_validate(body)
        yield from group_faults(group.spec)
        yield from () if group.metadata.owner_references else reported_faults(group)
    elif kind is kinds.QUEUE:
        yield from queue_faults(Queue.model_validate(body), None)
    elif kind is kinds.HYPER_NODE:
        yield from member_faults(HyperNode.model_validate(body), None)


def _checked_part(kind: Kind, body: Object) -> object:
    return None if kind is kinds.POD else body.get("spec"), body["metadata"].get("annotations")
