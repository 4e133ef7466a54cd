"""What other settings would start and evict at this moment, beyond what those in effect do."""

from pathlib import Path
from typing import NamedTuple

from maar.api import kinds
from maar.api.kinds import Object
from maar.api.schedulerconfig import CONFIG_NAME
from maar.api.settings import Sources
from maar.whatif.inputs.scenario import Scenario
from maar.whatif.offline import left_out, without_credentials
from maar.whatif.simulation.world import World
from maar.whatif.snapshot import POLICY_SETTINGS, Snapshot, policy_of


class _Moves(NamedTuple):
    starts: dict[tuple[str, str], Object]
    evictions: dict[tuple[str, str], Object]
    notes: list[str]


def preview(snapshot: Snapshot, spec: Object, *, now: float, plugins_dir: Path | None) -> Object:
    """`spec` takes the place of the SchedulerConfig's."""
    old = _with_defaults(Sources(resource=snapshot.settings), now)
    new = _with_defaults(_sources_under(snapshot, spec), now)
    before, after = (_moves(snapshot, each, now, plugins_dir) for each in (old, new))
    old, new = without_credentials(old), without_credentials(new)
    return {
        "settings": {
            name: {"from": old[name], "to": new[name]} for name in old if old[name] != new[name]
        },
        "starts": _beyond(after.starts, before.starts),
        "evictions": _beyond(after.evictions, before.evictions),
        "startsPrevented": _beyond(before.starts, after.starts),
        "evictionsPrevented": _beyond(before.evictions, after.evictions),
        "notes": list(dict.fromkeys(before.notes + after.notes)),
    }


def _sources_under(snapshot: Snapshot, spec: Object) -> Sources:
    """What the new spec leaves unset falls back on the scheduler's file and flags."""
    status = snapshot.of(kinds.SCHEDULER_CONFIG).get(CONFIG_NAME, {}).get("status", {})
    good = status.get("lastGood", {})
    flags = {
        name: offer["value"]
        for name, setting in status.get("effective", {}).items()
        for offer in (setting, *setting.get("overrides", ()))
        if offer["source"] == "flag"
    }
    return Sources(
        resource=spec, deleted=good.get("deleted", {}), file=good.get("file"), flags=flags
    )


def _with_defaults(sources: Sources, now: float) -> Object:
    effective = sources.effective("scheduler", now=now)
    return {name: effective[name].value for name in POLICY_SETTINGS}


def _moves(snapshot: Snapshot, settings: Object, now: float, plugins_dir: Path | None) -> _Moves:
    history = World(
        Scenario(snapshot, now), policy_of(settings), run_seconds=None, plugins_dir=plugins_dir
    ).run(seconds=0)
    helped = {each.beneficiary for each in history.evictions}
    moves = _Moves({}, {}, [*history.notes, *left_out(settings)])
    for work in history.works:
        if work.pods_started or work in helped:
            moves.starts[work.kind, work.key] = {
                "kind": work.kind,
                "name": work.key,
                "queue": work.queue,
                "afterEvictions": work in helped,
            }
    for each in history.evictions:
        victim = each.victim
        entry: Object = {"kind": victim.kind, "name": victim.key, "queue": victim.queue, "pods": []}
        entry = moves.evictions.setdefault((victim.kind, victim.key), entry)
        entry |= {"pods": [*entry["pods"], *each.pods], "message": each.message}
        entry["for"] = each.beneficiary.key if each.beneficiary else None
    return moves


def _beyond(
    these: dict[tuple[str, str], Object], those: dict[tuple[str, str], Object]
) -> list[Object]:
    """A job that starts, or a pod that is evicted, either way is no difference."""
    beyond = []
    for key, each in sorted(these.items()):
        if key not in those:
            beyond.append(each)
        elif pods := sorted(set(each.get("pods", ())) - set(those[key].get("pods", ()))):
            beyond.append(each | {"pods": pods})
    return beyond
