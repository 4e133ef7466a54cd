"""Turns an edit into a change of the object that the gang's owner wrote."""

from dataclasses import replace
from functools import partial

import jsonpatch

from maar.api import kinds
from maar.api.kinds import Object, key_of
from maar.explain.changes import Change, Patch, Rewrite, by_patch, patch_command
from maar.explain.report import Advice
from maar.explain.subject import Subject


class OwnObject:
    """The Job, or else the PodGroup. With `again`, a Job cannot take the change in place."""

    def __init__(self, subject: Subject) -> None:
        self.is_job = subject.job is not None
        self.body: Object = subject.job or subject.group or {}
        self._kind = kinds.JOB if self.is_job else kinds.POD_GROUP

    def patch(self, kind: str, summary: str, body: Object, *, again: bool = False) -> Change:
        change = by_patch(kind, summary, Patch(self._kind, key_of(self.body), body))
        return self._as_allowed(change, again=again)

    def set_fields(self, kind: str, summary: str, fields: Object, *, again: bool = False) -> Change:
        """By JSON pointer, since a merge patch cannot reach into a list."""
        key = key_of(self.body)
        steps = [{"op": "add", "path": path, "value": value} for path, value in fields.items()]
        advice = Advice(kind, summary, (patch_command(self._kind, key, "json", steps),))
        edit = partial(jsonpatch.apply_patch, patch=steps, in_place=True)
        return self._as_allowed(Change(advice, rewrite=Rewrite(self._kind, key, edit)), again=again)

    def _as_allowed(self, change: Change, *, again: bool) -> Change:
        kind, summary = change.advice.kind, change.advice.summary
        if self.is_job and again:
            return replace(change, advice=Advice(kind, summary), respec=lambda _: None)
        if not self.is_job and (owners := self.body["metadata"].get("ownerReferences")):
            # Its controller would undo a patch.
            summary += f', through {owners[0]["kind"]} "{owners[0]["name"]}"'
            return replace(change, advice=Advice(kind, summary))
        return change
