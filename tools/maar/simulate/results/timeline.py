"""Simulations as one HTML page that needs no other file and no network."""

import hashlib
from base64 import b64encode
from collections import defaultdict
from collections.abc import Sequence
from importlib.resources import files
from string import Template

import msgspec

from maar.api.kinds import Object
from maar.simulate.recording import CAPACITY, Recording, Work
from maar.simulate.results.report import used_resources
from maar.simulate.results.tables import queue_rows, summary_rows
from maar.simulate.usage import unit_of
from maar.snapshot.omissions import heading_lines


def timeline_of(runs: Sequence[tuple[Recording, Object]]) -> str:
    """Each run is a recording and its report."""
    texts: dict[str, int] = {}
    reports = [report for _, report in runs]
    data = {
        "summary": summary_rows(reports),
        "queues": queue_rows(reports),
        "runs": [_run(recording, report, texts) for recording, report in runs],
        "texts": list(texts),
    }
    folder = files(__package__)
    script = (folder / "timeline.js").read_text("utf-8")
    return Template((folder / "timeline.html").read_text("utf-8")).substitute(
        # With no `<`, users' text cannot end the element that holds it.
        data=msgspec.json.encode(data).decode().replace("<", "\\u003c"),
        script=script,
        digest=b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def _run(recording: Recording, report: Object, texts: dict[str, int]) -> Object:
    def offset(moment: float) -> float:
        return round(moment - recording.start, 3)

    def text(words: str) -> int:
        return texts.setdefault(words, len(texts))

    evictions: defaultdict[Work, list[object]] = defaultdict(list)
    for each in recording.evictions:
        evictions[each.victim].append([offset(each.at), len(each.pods), text(each.message)])
    jobs = [
        {name: job[name] for name in ("name", "queue", "pods", "state", "arrived", "ended")}
        | {
            "wait": job["waitSeconds"],
            "started": job["started"] is not None,
            "message": text(job["message"]),
            "steps": [[offset(each.at), each.pods, text(each.message)] for each in work.steps],
            "evictions": evictions[work],
        }
        for work, job in zip(recording.works, report["jobs"], strict=True)
    ]
    use = {}
    for resource, bands in used_resources(recording).items():
        unit = unit_of(resource)
        steps = {
            name: [
                list(map(offset, times)),
                [round(n / unit, 2) for n in levels] if unit > 1 else levels,
            ]
            for name, (times, levels) in bands.items()
        }
        use[resource] = {"capacity": steps.pop(CAPACITY), "bands": steps}
    return {name: report[name] for name in ("name", "seconds", "notes")} | {
        "warning": "\n".join(heading_lines(report)).strip(),
        "jobs": jobs,
        "use": use,
    }
