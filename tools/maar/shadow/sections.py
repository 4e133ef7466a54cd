"""A report as headings and rows of text, for the terminal and for the page alike."""

from collections.abc import Iterator
from dataclasses import dataclass

from maar.api.kinds import Object
from maar.simulate.results.tables import span

OBSERVED, SIMULATED = "observed", "simulated"


@dataclass(frozen=True, slots=True)
class Section:
    title: str
    basis: str
    count: int | None
    """None if it is not known."""
    summary: str
    columns: tuple[str, ...] = ()
    rows: tuple[tuple[object, ...], ...] = ()


def introduction(report: Object) -> str:
    return (
        f"{', '.join(report['schedulerNames'])} was followed for {span(report['seconds'])}, from"
        f" {report['from']}. Gangs seen: {report['observed']['gangs']}."
        f" Maar was simulated with {report['settings']}."
    )


def progress_line(report: Object) -> str:
    observed = report["observed"]
    return (
        f"So far: {report['simulated']['wouldHaveStarted']['count']} that Maar would have started,"
        f" {observed['splitGangs']['count']} split,"
        f" {observed['evictionsThatStartedNothing']['count']} evicted for nothing,"
        f" {observed['refusals']['count']} refusals and warnings."
    )


def sections_of(report: Object) -> Iterator[Section]:
    observed, simulated = report["observed"], report["simulated"]
    yield _starts(simulated["wouldHaveStarted"])
    yield _splits(observed["splitGangs"])
    yield _evictions(observed["evictionsThatStartedNothing"])
    yield _refusals(observed["refusals"])
    if replay := simulated["replay"]:
        yield from _replay(replay)
    else:
        summary = "Not known: the period is replayed only when a run ends in order."
        yield Section("Gangs that Maar would have started later", SIMULATED, None, summary)
    if (gaps := observed["gaps"])["count"]:
        summary = f"{span(gaps['seconds'])} could not be followed. No wait or split counts there."
        rows = tuple((each["from"], span(each["seconds"]), each["why"]) for each in gaps["items"])
        yield Section("Gaps", OBSERVED, gaps["count"], summary, ("From", "For", "Why"), rows)


def _starts(found: Object) -> Section:
    return Section(
        "Gangs that waited while Maar would have started them",
        SIMULATED,
        found["count"],
        f"{span(found['seconds'])} in all. The waits are real."
        " The starts were simulated on the live cluster, all together.",
        ("Gang", "Queue", "Minimum", "Since", "For", "Maar would have evicted"),
        tuple(
            (
                e["name"],
                e["queue"],
                e["minimum"],
                e["since"],
                _lasting(e),
                ", ".join(e["victims"]) or "nothing",
            )
            for e in found["items"]
        ),
    )


def _splits(found: Object) -> Section:
    def held(row: Object) -> str:
        amounts = row["resourceSeconds"].items()
        return ", ".join(f"{n / row['seconds']:.3g} {name}" for name, n in amounts)

    return Section(
        "Gangs that held nodes without being whole",
        OBSERVED,
        found["count"],
        f"{span(found['seconds'])} in all.",
        ("Gang", "Queue", "Pods", "Since", "For", "Held, on average"),
        tuple(
            (
                e["name"],
                e["queue"],
                f"{e['pods']} of {e['minimum']}",
                e["since"],
                _lasting(e),
                held(e),
            )
            for e in found["items"]
        ),
    )


def _evictions(found: Object) -> Section:
    return Section(
        "Evictions that started nothing",
        OBSERVED,
        found["count"],
        f"They cost {span(found['lostPodSeconds'])} of pods' time. Other evictions:"
        f" {found['useful']} started something, {found['undecided']} undecided.",
        ("Victim", "At", "Pods", "Lost", "Nodes"),
        tuple(
            (e["name"], e["at"], e["pods"], span(e["lostPodSeconds"]), ", ".join(e["nodes"]))
            for e in found["items"]
        ),
    )


def _refusals(found: Object) -> Section:
    def objects(row: Object) -> str:
        more = row["objects"] - 1
        return str(row["names"][0]) + (f" and {more} more" if more else "")

    return Section(
        "What Maar would refuse or warn of",
        OBSERVED,
        found["count"],
        "By the rules of Maar's webhook and of `maar doctor`.",
        ("Effect", "Kind", "Objects", "Why"),
        tuple((e["effect"], e["kind"], objects(e), e["message"]) for e in found["items"]),
    )


def _replay(replay: Object) -> Iterator[Section]:
    def waits(row: Object) -> Iterator[str]:
        for basis in (OBSERVED, SIMULATED):
            yield span(row[f"{basis}WaitSeconds"]) + (
                "" if row[f"{basis}Started"] else ", not started"
            )

    later, sooner, evictions = replay["later"], replay["sooner"], replay["evictions"]
    columns = ("Gang", "Observed wait", "Simulated wait")
    yield Section(
        "Gangs that Maar would have started later",
        SIMULATED,
        later["count"],
        f"{span(later['seconds'])} later in all, in a replay of the period under Maar.",
        (*columns, "Why"),
        tuple((e["name"], *waits(e), e["why"]) for e in later["items"]),
    )
    yield Section(
        "Gangs that Maar would have started sooner",
        SIMULATED,
        sooner["count"],
        f"{span(sooner['seconds'])} sooner in all. The mean wait of all {replay['gangs']} in the"
        f" replay: {span(replay['observedMeanWaitSeconds'])} observed,"
        f" {span(replay['simulatedMeanWaitSeconds'])} simulated.",
        columns,
        tuple((e["name"], *waits(e)) for e in sooner["items"]),
    )
    yield Section(
        "Evictions that Maar would have made",
        SIMULATED,
        evictions["count"],
        f"In the replay they cost {span(evictions['lostPodSeconds'])} of pods' time.",
        ("Victim", "At", "Pods", "Lost", "Why"),
        tuple(
            (e["name"], e["at"], e["pods"], span(e["lostPodSeconds"]), e["why"])
            for e in evictions["items"]
        ),
    )


def _lasting(row: Object) -> str:
    return span(row["seconds"]) + (", ongoing" if row["ongoing"] else "")
