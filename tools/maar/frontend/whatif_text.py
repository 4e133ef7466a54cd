"""What `maar simulate` and `maar config preview` print for people."""

import difflib
from collections.abc import Iterator

import yaml

from maar.api.kinds import Object
from maar.frontend.text import aligned
from maar.simulate.results.tables import queue_rows, summary_rows
from maar.snapshot.omissions import IF_NO_DIFFERENCE, heading_lines

_MOST_LISTED = 10


def report_lines(found: Object) -> Iterator[str]:
    yield from heading_lines(found)
    reports = found["runs"]
    several = len(reports) > 1
    yield from aligned(
        [["", *(each["name"] for each in reports)]] * several + summary_rows(reports)
    )
    yield ""
    yield from aligned(queue_rows(reports))
    for report in reports:
        run = f" ({report['name']})" if several else ""
        never = [job for job in report["jobs"] if job["started"] is None]
        short = [job for job in report["jobs"] if job["started"] is not None and job["message"]]
        for title, jobs in (("Never started", never), ("Started, but did not complete", short)):
            lines = [
                f"{job['name']}: {job['message']}" for job in jobs if job["state"] != "Completed"
            ]
            yield from _section(title + run + _condition(report), lines, most=_MOST_LISTED)
    yield from _section("Notes", list(dict.fromkeys(n for each in reports for n in each["notes"])))


def preview_lines(found: Object) -> Iterator[str]:
    # Each section brings its own blank line.
    yield from heading_lines(found)[:-1]
    condition = _condition(found)
    old, new = (
        yaml.safe_dump({name: each[side] for name, each in found["settings"].items()}).splitlines()
        for side in ("from", "to")
    )
    # Whole, and without the three lines that name files and line numbers.
    if changes := list(difflib.unified_diff(old, new, n=1000, lineterm=""))[3:]:
        yield from _section("Settings", changes)
    else:
        yield from ("", "These scheduling settings are in effect already.")
    for verb, key in (("Would start", "starts"), ("Would no longer start", "startsPrevented")):
        rows = (
            [
                each["kind"],
                each["name"],
                f"queue {each['queue']}",
                "after evictions" * each["afterEvictions"],
            ]
            for each in found[key]
        )
        yield from _section(verb + condition, aligned(rows))
    for verb, key in (("Would evict", "evictions"), ("Would spare", "evictionsPrevented")):
        rows = (
            [each["kind"], each["name"], f"pods: {len(each['pods'])}", each["message"]]
            for each in found[key]
        )
        yield from _section(verb + condition, aligned(rows))
    if not (found["starts"] or found["evictions"]):
        yield from ("", f"Nothing more would start or be evicted right now{condition}.")
    yield from _section("Notes", found["notes"])


def _condition(answer: Object) -> str:
    return f", {IF_NO_DIFFERENCE}" if "leftOut" in answer else ""


def _section(title: str, lines: list[str], *, most: int | None = None) -> Iterator[str]:
    if lines:
        yield from ("", f"{title}:", *(f"  {line}" for line in lines[:most]))
        if most and len(lines) > most:
            yield f"  and {len(lines) - most} more, which -o json lists"
