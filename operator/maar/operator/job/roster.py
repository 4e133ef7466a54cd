"""One Job's pods: the cache's view of them, corrected by what the controller has just written."""

from collections.abc import Iterable

from msgspec.structs import replace

from maar.api.views import PodView
from maar.operator.job.members import Member, Presence, member_of

# An object that is made and deleted during a gap in the watch never arrives.
EXPECTED_SECONDS = 60.0


class Roster:
    def __init__(self) -> None:
        self._seen: dict[str, Member] = {}
        """By UID: a pod that is gone is remembered for a while, and may have a namesake."""
        self._expected: dict[str, Member] = {}
        """By name, since the watch can deliver a pod before its creation returns a UID."""
        self._gone: set[str] = set()

    @property
    def deserted(self) -> bool:
        return len(self._gone) == len(self._seen)

    @property
    def expecting(self) -> bool:
        return bool(self._expected)

    def members(self, now: float) -> list[Member]:
        oldest = now - EXPECTED_SECONDS
        self._expected = {name: m for name, m in self._expected.items() if m.created_at > oldest}
        return [*self._seen.values(), *self._expected.values()]

    def observe(self, pod: PodView) -> bool:
        """Whether anything changed that a plan reads."""
        uid = pod.metadata.uid
        self._expected.pop(pod.metadata.name, None)
        self._gone.discard(uid)
        earlier = self._seen.get(uid)
        self._seen[uid] = member = member_of(pod, earlier)
        return member != earlier

    def observe_gone(self, uid: str) -> None:
        if member := self._seen.get(uid):
            self._seen[uid] = replace(member, presence=Presence.GONE)
            self._gone.add(uid)

    def forget_gone(self, members: Iterable[Member]) -> bool:
        """Call it once the status has taken account of these. Returns whether any was gone."""
        gone = self._gone & {member.uid for member in members if member.presence is Presence.GONE}
        for uid in gone:
            del self._seen[uid]
        self._gone -= gone
        return bool(gone)

    def expect(self, member: Member) -> None:
        self._expected[member.name] = member

    def stop_expecting(self, name: str) -> None:
        self._expected.pop(name, None)

    def deleted(self, uid: str) -> None:
        if (member := self._seen.get(uid)) and not member.departing:
            self._seen[uid] = replace(member, presence=Presence.DELETING)
