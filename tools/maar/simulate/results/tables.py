"""Reports as rows of text, for the terminal and for the timeline alike."""

from collections.abc import Callable, Sequence

from maar.api.kinds import Object

Rows = list[list[str]]

_UNITS = (("d", 86400), ("h", 3600), ("m", 60), ("s", 1))
_WAITS = ("p50", "p90", "p99", "max")
_DOMAIN_ROWS = {
    "Domains spanned, {}": "{spanned}",
    "  fewest possible": "{fewest}",
    "  gangs on the fewest": "{gangsOnFewest} of {gangs}",
}


def span(seconds: float | None) -> str:
    """In its two largest units: `1h5m`."""
    if seconds is None:
        return "-"
    left = round(seconds)
    parts: list[str] = []
    for unit, size in _UNITS:
        count, left = divmod(left, size)
        if count or parts:
            parts.append(f"{count}{unit}" if count else "")
    return "".join(parts[:2]) or "0s"


def summary_rows(reports: Sequence[Object]) -> Rows:
    """A column for each report."""

    def row(label: str, cell: Callable[[Object], object]) -> list[str]:
        return [label, *(str(cell(each)) for each in reports)]

    rows = [row("Time simulated", lambda each: span(each["seconds"]))]
    rows.append(row("Jobs", lambda each: len(each["jobs"])))
    for state in dict.fromkeys(state for each in reports for state in each["states"]):
        rows.append([f"  {state}", *(str(each["states"].get(state, 0)) for each in reports)])
    rows.append(row("Never started", lambda each: each["neverStarted"]))
    for name in ("mean", *_WAITS):
        rows.append([f"Wait, {name}", *(span(each["waitSeconds"].get(name)) for each in reports)])
    for name in dict.fromkeys(name for each in reports for name in each["utilisation"]):
        parts = (f"{each['utilisation'].get(name, 0):.1%}" for each in reports)
        rows.append([f"Utilisation, {name}", *parts])
    for tier in dict.fromkeys(tier for each in reports for tier in each["domains"]):
        found = [each["domains"].get(tier) for each in reports]
        for label, form in _DOMAIN_ROWS.items():
            rows.append([label.format(tier), *(form.format(**n) if n else "-" for n in found)])
    rows.append(row("Evicted jobs", lambda each: each["evictedJobs"]))
    rows.append(row("Evicted pods", lambda each: each["evictedPods"]))
    if any(each["evictedPods"] for each in reports):
        rows.append(row("Their run time, lost", lambda each: span(each["lostPodSeconds"])))
    return rows


def queue_rows(reports: Sequence[Object]) -> Rows:
    """With headings. Of several reports, a queue's rows stand together."""
    resources = list(dict.fromkeys(name for each in reports for name in each["utilisation"]))
    several = len(reports) > 1
    waits = [f"WAIT {name.upper()}" if name == "p50" else name.upper() for name in _WAITS]
    headings = ["QUEUE", *["RUN"] * several, "JOBS", "NOT STARTED", *waits, "EVICTED"]
    rows = [headings + [name.rpartition("/")[2].upper() for name in resources]]
    for queue in sorted({queue for each in reports for queue in each["queues"]}):
        for report in reports:
            if found := report["queues"].get(queue):
                cells = [queue, *[report["name"]] * several, sum(found["states"].values())]
                cells.append(found["neverStarted"])
                cells += [span(found["waitSeconds"].get(name)) for name in _WAITS]
                cells.append(found["evictedJobs"])
                cells += [f"{found['utilisation'].get(name, 0):.1%}" for name in resources]
                rows.append(list(map(str, cells)))
    return rows
