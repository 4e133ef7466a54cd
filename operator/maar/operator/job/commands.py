"""Commands aimed at Jobs.

A Command is deleted only after the status that it caused, which names it, has been written. It
therefore acts exactly once, wherever the controller stops.
"""

from collections.abc import Collection

from maar.api import kinds
from maar.api.command import Command
from maar.api.faults import suggestion
from maar.api.job import JobAction
from maar.api.kinds import object_key
from maar.operator.job.draft import STOPS_AS, Cause, Draft, Notice

_ACTIONS = (*STOPS_AS, JobAction.RESTART_JOB, JobAction.RESUME_JOB)
_LONGEST_TEXT = 1024


def target_key(command: Command) -> str | None:
    """The key of the Job that a Command is aimed at. Kubernetes has a kind named Job too."""
    target = command.target
    if not target or target.kind != kinds.JOB.name or "/" in target.name:
        return None
    is_ours = target.api_version.partition("/")[0] == kinds.JOB.group
    return object_key(command.metadata.namespace, target.name) if is_ours else None


def obey_next(draft: Draft, commands: Collection[Command]) -> None:
    """Takes Commands in the order in which they were made, until one moves the Job."""
    for command in sorted(commands, key=_age):
        if draft.moved:
            return
        if command.metadata.uid not in draft.record.commands:
            draft.record.commands[command.metadata.uid] = command.action[:_LONGEST_TEXT]
            draft.notices.append(_obey(draft, command))


def spent(draft: Draft, commands: Collection[Command]) -> list[Command]:
    """The Commands to delete. The record forgets those that are gone."""
    obeyed = draft.record.commands
    found = [command for command in commands if command.metadata.uid in obeyed]
    draft.record.commands = {each.metadata.uid: obeyed[each.metadata.uid] for each in found}
    return found


def _obey(draft: Draft, command: Command) -> Notice:
    name = f"Command {command.metadata.name}"
    if command.action not in _ACTIONS:
        why = f"it cannot ask for that action; {suggestion(command.action, _ACTIONS)}"
        return Notice("CommandIgnored", f"Ignored {name}: {why}", warning=True)
    action = JobAction(command.action)
    if not draft.allows(action):
        why = f"{action} does not apply to a Job that is {draft.phase}"
        return Notice("CommandIgnored", f"Ignored {name}: {why}", warning=True)
    story = f"{action}, as {name} asked"
    reason, message = command.reason or "CommandIssued", command.message or story
    draft.execute(action, Cause(reason[:_LONGEST_TEXT], message[:_LONGEST_TEXT]))
    return Notice("CommandIssued", story)


def _age(command: Command) -> tuple[str, int]:
    # Creation times are whole seconds, and a suspend and a resume can share one.
    return command.metadata.creation_timestamp or "", int(command.metadata.resource_version or 0)
