"""The causes of idle GPUs as lines for a terminal."""

from collections.abc import Iterator
from functools import partial

from maar.api.quantity import format_amount
from maar.explain.idle_report import IdlePart, IdleReport, IdleResource
from maar.scheduler.placement.shortfall import counted
from maar.snapshot.omissions import heading_lines

_MOST_NODES = 3


def lines_of(report: IdleReport) -> Iterator[str]:
    """They hold users' text as it is: the caller makes each one printable."""
    yield from heading_lines(report.document())
    sections = [*(list(_resource(each)) for each in report.resources), list(report.notes)]
    for index, section in enumerate(filter(None, sections)):
        yield from ["", *section] if index else section


def _resource(each: IdleResource) -> Iterator[str]:
    amount = partial(format_amount, each.resource)
    waiting = "no gang waits for any"
    if count := each.waiting_gangs:
        waiting = f"{counted(count, 'gang')} wait{'s' * (count == 1)} for {amount(each.wanted)}"
    idle = f"{amount(each.idle)} of {amount(each.total)} {each.resource}"
    yield f"{idle} {'is' if each.idle == 1 else 'are'} idle, and {waiting}."
    digits = max((len(amount(part.amount)) for part in each.causes), default=0)
    letters = max((len(part.cause) for part in each.causes), default=0)
    for part in each.causes:
        yield f"  {amount(part.amount):>{digits}}  {part.cause:{letters}}  {part.summary}"
        if details := _details(each, part):
            yield f"{'':{digits + letters + 6}}{details}"


def _details(resource: IdleResource, part: IdlePart) -> str:
    nodes = [each.name for each in resource.nodes if part.cause in each.causes]
    gangs = _listed(part.gangs, part.more_gangs) or (
        counted(part.more_gangs, "gang") + " of other tenants" if part.more_gangs else ""
    )
    where = _listed(tuple(nodes[:_MOST_NODES]), len(nodes[_MOST_NODES:]))
    return "; ".join(filter(None, (gangs and f"for {gangs}", where and f"on {where}")))


def _listed(names: tuple[str, ...], more: int) -> str:
    return ", ".join(names) + (f" and {more} more" if names and more else "")
