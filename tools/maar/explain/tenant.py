"""What a user of one namespace is told of a remedy."""

from collections.abc import Iterable

from msgspec.structs import replace

from maar.api.kinds import split_key
from maar.explain.changes import Change
from maar.explain.report import Advice

_OF_ADMINISTRATORS = ("resourceQuota",)
"""Their objects are in the namespace, and are not its users' to change."""
# The commands of the others repeat lists from objects that the tenant may not read.
_WITH_COMMANDS = (
    "budget", "cap", "open", "reclaim", "resourceQuota", "strategy", "tiers", "timeLimit",
    "uncordon",
)  # fmt: skip


def advice_for(tenant: str, change: Change) -> Advice:
    if not tenant:
        return change.advice
    keys: Iterable[str] = (each.key for each in (*change.patches, change.rewrite) if each)
    is_own = all(split_key(key)[0] == tenant for key in keys)
    if is_own and change.advice.kind not in _OF_ADMINISTRATORS:
        return change.advice
    return for_administrator(change.advice)


def for_administrator(advice: Advice) -> Advice:
    commands = advice.commands if advice.kind in _WITH_COMMANDS else ()
    return replace(advice, commands=commands, needs_administrator=True)
