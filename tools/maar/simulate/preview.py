"""What other settings would start and evict at this moment, beyond what those in effect do."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, TypeAlias

from maar.api.kinds import Object
from maar.config.sources import Sources
from maar.simulate.inputs.scenario import Scenario
from maar.simulate.world import World
from maar.snapshot.offline import without_credentials
from maar.snapshot.omissions import Omission, heading, of_cluster
from maar.snapshot.snapshot import POLICY_SETTINGS, Snapshot

# The status lists a source that was overridden only if its value is another.
_HIDDEN_FLAG = "If the scheduler was started with --preemption, preemption stays on."

_ByJob: TypeAlias = dict[tuple[str, str], Object]
"""By kind and key."""


class _Moves(NamedTuple):
    starts: _ByJob
    evictions: _ByJob
    notes: list[str]
    left_out: list[Omission]


def preview(snapshot: Snapshot, spec: Object, *, now: float, plugins_dir: Path | None) -> Object:
    """`spec` takes the place of the SchedulerConfig's."""
    under = _sources_under(snapshot, spec).effective("scheduler", now=now)
    in_effect = Sources(resource=snapshot.settings).effective("scheduler", now=now)
    old, new = ({name: each[name].value for name in POLICY_SETTINGS} for each in (in_effect, under))
    before, after = (
        _moves(replace(snapshot, settings=each), now, plugins_dir) for each in (old, new)
    )
    notes = [*before.notes, *after.notes]
    if old["preemption"] and under["preemption"].source == "default":
        notes.append(_HIDDEN_FLAG)
    old, new = without_credentials(old), without_credentials(new)
    return {
        **heading([*of_cluster(snapshot), *before.left_out, *after.left_out]),
        "settings": {
            name: {"from": old[name], "to": new[name]} for name in old if old[name] != new[name]
        },
        "starts": _beyond(after.starts, before.starts),
        "evictions": _beyond(after.evictions, before.evictions),
        "startsPrevented": _beyond(before.starts, after.starts),
        "evictionsPrevented": _beyond(before.evictions, after.evictions),
        "notes": list(dict.fromkeys(notes)),
    }


def _sources_under(snapshot: Snapshot, spec: Object) -> Sources:
    """What the new spec leaves unset falls back on the scheduler's file and flags."""
    status = snapshot.config_status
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


def _moves(snapshot: Snapshot, now: float, plugins_dir: Path | None) -> _Moves:
    world = World(Scenario(snapshot, now), run_seconds=None, plugins_dir=plugins_dir)
    recording = world.run(seconds=0)
    helped = {each.beneficiary for each in recording.evictions}
    moves = _Moves({}, {}, recording.notes, recording.left_out)
    for work in recording.works:
        if work.pods_started or work in helped:
            moves.starts[work.kind, work.key] = {
                "kind": work.kind,
                "name": work.key,
                "queue": work.queue,
                "afterEvictions": work in helped,
            }
    for each in recording.evictions:
        victim = each.victim
        entry: Object = {"kind": victim.kind, "name": victim.key, "queue": victim.queue, "pods": []}
        entry = moves.evictions.setdefault((victim.kind, victim.key), entry)
        entry |= {"pods": [*entry["pods"], *each.pods], "message": each.message}
        entry["for"] = each.beneficiary.key if each.beneficiary else None
    return moves


def _beyond(these: _ByJob, those: _ByJob) -> list[Object]:
    """A job that starts, or a pod that is evicted, either way is no difference."""
    beyond = []
    for key, each in sorted(these.items()):
        if key not in those:
            beyond.append(each)
        elif pods := sorted(set(each.get("pods", ())) - set(those[key].get("pods", ()))):
            beyond.append(each | {"pods": pods})
    return beyond
