"""Joins a pod that was evicted or failed to the pod that replaced it.

Replayed apart, the first would seem to have finished, and its room would be Maar's to give away.
"""

from typing import NamedTuple

from maar.shadow.gangs import Gang, Member, State

_PATIENCE_SECONDS = 600


class Chain(NamedTuple):
    first: Member
    seconds: float | None
    """For how long its pods ran, added up. None until the last has ended."""


class Replacements:
    def __init__(self) -> None:
        self.awaited: dict[Gang, dict[Member, None]] = {}
        """Pods that were lost, and have no replacement yet."""
        self._before: dict[Member, tuple[Member, float]] = {}

    def chain_of(self, member: Member) -> Chain:
        first, before = self._before.get(member, (member, 0))
        if member.ended is None:
            return Chain(first, None)
        own = 0 if member.ran_from is None else member.ended - member.ran_from
        return Chain(first, before + own)

    def awaits(self, ended: Member) -> bool:
        """Whether a pod that has just ended may yet be replaced."""
        if ended.gang is None:
            return False
        self._join(ended, ended.gang)
        if ended.state is not State.OVER or self.chain_of(ended).first.ran_from is None:
            return False
        self.awaited.setdefault(ended.gang, {})[ended] = None
        return True

    def give_up(self, gang: Gang, now: float) -> list[Member]:
        """The lost pods that nothing has replaced in time."""
        for member in gang.members:
            if member.ended is None:
                self._join(member, gang)
        lost = self.awaited.pop(gang, {})
        over = {each: None for each in lost if (each.ended or 0) + _PATIENCE_SECONDS < now}
        if rest := {each: None for each in lost if each not in over}:
            self.awaited[gang] = rest
        return list(over)

    def forget(self, member: Member) -> None:
        self._before.pop(member, None)

    def _join(self, member: Member, gang: Gang) -> None:
        lost = self.awaited.get(gang, {})
        for each in () if member in self._before or member.at_start else lost:
            delay = member.arrived - (each.ended or 0)
            if delay < 0:
                return  # The others were lost later still.
            if each.task == member.task and delay <= _PATIENCE_SECONDS:
                first, seconds = self.chain_of(each)
                self._before[member] = first, seconds or 0
                self.forget(each)
                del lost[each]
                return
