"""An explanation as lines for a terminal."""

from collections.abc import Iterator

from maar.api.queue_usage import format_hours
from maar.explain.report import (
    Explanation,
    Fragmentation,
    Holder,
    Narrowing,
    Place,
    RecentUse,
    Suggestion,
    TierRoom,
)
from maar.scheduler.placement.shortfall import counted
from maar.snapshot.omissions import IF_NO_DIFFERENCE, heading_lines

_WOULD_START = "Any one of these would start it now (each checked by running the scheduler's core):"
_MAY_START = f"Any one of these may start it now, {IF_NO_DIFFERENCE}:"


def lines_of(answer: Explanation) -> Iterator[str]:
    """They hold users' text as it is: the caller makes each one printable."""
    yield from heading_lines(answer.document())
    yield f"{answer.kind} {answer.metadata.namespace}/{answer.metadata.name} {answer.summary}."
    for section in _sections(answer):
        if section:
            yield ""
            yield from section


def _sections(answer: Explanation) -> Iterator[list[str]]:
    facts = {
        "Reason": answer.reason or ("none is recorded yet" if answer.waits else ""),
        "Replay": answer.replayed_reason,
        "Place": place_text(answer.place) if answer.place else "",
        "Start": answer.start.summary if answer.start else "",
    }
    yield [f"{f'{label}:':8}{text}" for label, text in facts.items() if text]
    yield from details_of(answer)
    if answer.suggestions:
        yield [
            _MAY_START if answer.left_out else _WOULD_START,
            *(
                line
                for number, suggestion in enumerate(answer.suggestions, 1)
                for line in _suggestion(number, suggestion)
            ),
        ]
    yield list(answer.notes)


def details_of(answer: Explanation) -> Iterator[list[str]]:
    """The sections between the reason and the suggestions."""
    if answer.lighter_users:
        yield ["Who goes first by fair share:", *map(_lighter_user, answer.lighter_users)]
    for narrowing in answer.narrowing:
        yield list(_narrowing(narrowing))
    if answer.fragmentation:
        yield [_fragmentation(answer.fragmentation)]
    for tier in answer.tiers:
        yield list(_tier(tier))
    if answer.holders:
        width = max(len(holder.name) for holder in answer.holders)
        rows = [f"  {holder.name:{width}}  {_holding(holder)}" for holder in answer.holders]
        more = [f"  and {answer.more_holders} more"] if answer.more_holders else []
        yield ["Who holds what it needs:", *rows, *more]
    if answer.avoided_nodes:
        yield [
            "Nodes that it uses only if nothing else fits:",
            *(
                f"  {each.name}  {each.why}{each.until and f' (until {each.until})'}"
                for each in answer.avoided_nodes
            ),
        ]


def place_text(place: Place) -> str:
    text = f'{place.position} of {place.of} waiting in queue "{place.queue}"'
    if place.ahead and (more := place.position - 1 - len(place.ahead)):
        return f"{text}, behind {', '.join(place.ahead)} and {more} more"
    return f"{text}, behind {', '.join(place.ahead)}" if place.ahead else text


def _lighter_user(each: RecentUse) -> str:
    theirs, ours = (format_hours(each.resource, n) for n in (each.hours, each.own_hours))
    who = f'{each.kind} "{each.name}"' if each.name else f"another {each.kind}"
    return f'  {who} has used {theirs} {each.resource}-hours lately, and "{each.ahead_of}" {ours}'


def _narrowing(each: Narrowing) -> Iterator[str]:
    task = f' of task "{each.task}"' if each.task else ""
    requests = ", ".join(f"{amount} {name}" for name, amount in each.requests.items())
    yield f"Nodes for {counted(each.wanted, 'pod')}{task} ({requests or 'no requests'} each):"
    width = len(str(each.nodes))
    yield f"  {each.nodes} in the cluster"
    for step in each.steps:
        yield f"  {step.left:{width}} left, after {step.refused}: {step.rule}"
    if each.room:
        yield f"  with room for {counted(each.room, 'such pod')} at most"


def _fragmentation(each: Fragmentation) -> str:
    return (
        f"Fragmentation: {each.free} {each.resource} are free on nodes that suit it, which would be"
        f" enough, but in pieces of at most {each.largest} on {counted(each.nodes, 'node')}."
        f" They take {each.fitting} of its {counted(each.wanted, 'pod')} of {each.per_pod}."
        " Rescheduling's strategy makeRoom is for this."
    )


def _tier(each: TierRoom) -> Iterator[str]:
    rule = f"{each.who[0].upper()}{each.who[1:]} must lie in one {each.tier}"
    has = f"has {each.roomiest[0].has} of the {counted(each.wanted, each.unit)}"
    if each.subgroups > 1:
        rule += f", and {each.fitting} of the {each.subgroups} fit"
        has += " for one more" if each.fitting else ""
    if not each.large_enough:
        yield f"{rule}. None is large enough, and the roomiest {has}:"
    elif each.large_enough < each.domains:
        yield f"{rule}. The roomiest that is large enough {has}:"
    else:
        yield f"{rule}. The roomiest {has}:"
    width = max(len(domain.name) for domain in each.roomiest)
    for domain in each.roomiest:
        yield f"  {domain.name:{width}}  {domain.has} now, {domain.when_empty} if all others ended"
        yield from (f"    {holder.name}  {_holding(holder)}" for holder in domain.holders)
        if domain.more_holders:
            yield f"    and {domain.more_holders} more"


def _holding(holder: Holder) -> str:
    queue = f' in queue "{holder.queue}"' if holder.queue else ""
    return holder.holds + queue + (f", until {holder.until}" if holder.until else "")


def aside_of(suggestion: Suggestion) -> str:
    asides = {
        "delete it and submit it again": suggestion.resubmit,
        f"evicts {counted(suggestion.evicts, 'pod')}": suggestion.evicts,
        "checked only as far as admission, since it has no pods yet": suggestion.admits_only,
    }
    return "; ".join(text for text, applies in asides.items() if applies)


def _suggestion(number: int, suggestion: Suggestion) -> Iterator[str]:
    aside = aside_of(suggestion)
    for index, change in enumerate(suggestion.changes, 1):
        lead = f"{number}." if index == 1 else "   and"
        ending = f" ({aside})" if aside and index == len(suggestion.changes) else ""
        who = "ask an administrator to " if change.needs_administrator else ""
        yield f"  {lead} {who}{change.summary}{ending}"
        yield from (f"       {command}" for command in change.commands)
