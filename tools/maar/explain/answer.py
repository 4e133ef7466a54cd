"""Puts an explanation together: the record first, and then what a replay adds to it."""

import dataclasses
from collections.abc import Iterator
from functools import partial

from msgspec.structs import replace

from maar.api import kinds
from maar.api.kinds import Kind
from maar.explain.bad_nodes import avoided_nodes
from maar.explain.changes import Remedy, edits_for
from maar.explain.domains import confinements, tier_rooms
from maar.explain.fair_share import budget_remedies, lighter_users
from maar.explain.findings import Findings
from maar.explain.fragmentation import fragmentation_of
from maar.explain.node_remedies import NodeRemedies
from maar.explain.own_remedies import OwnRemedies
from maar.explain.queue_remedies import queue_remedies
from maar.explain.reclaim import with_reclaim
from maar.explain.replay import Replay
from maar.explain.report import Explanation, Start, Suggestion
from maar.explain.search import RemedySearch
from maar.explain.start import start_of
from maar.explain.subject import Subject, recorded, unscheduled
from maar.explain.tenant import advice_for
from maar.explain.time_remedies import time_remedies
from maar.scheduler.cache.diagnosis import Reason
from maar.snapshot.omissions import GROUP_SIZES, IF_NO_DIFFERENCE, of_cluster, of_settings
from maar.snapshot.snapshot import Snapshot

_MOST_HOLDERS = 5
# A replay takes longer on a large cluster, so that gets fewer.
_FEWEST_PROOFS, _MOST_PROOFS = 3, 6
_OBJECTS_FOR_PROOFS = 60_000
_UNKNOWN = "extenders, Python plugins, load readings, or writes that are under way"
_PROVISIONED = Start("once the autoscaler has met its ProvisioningRequest, or others make room")


def explain(
    snapshot: Snapshot, kind: Kind, key: str, now: float, *, tenant: str = ""
) -> Explanation:
    """For a `tenant`, the subject's namespace, all other namespaces appear only as amounts."""
    *_, whole = explain_by_steps(snapshot, kind, key, now, tenant=tenant)
    return whole


def explain_by_steps(
    snapshot: Snapshot, kind: Kind, key: str, now: float, *, tenant: str = ""
) -> Iterator[Explanation]:
    """Each holds all that is known so far, for a caller who may run out of time for the last."""
    subject = Subject.of(snapshot, kind, key)
    answer = recorded(snapshot, subject, now)
    answer = replace(answer, avoided_nodes=avoided_nodes(snapshot, subject.gang_key or "", now))
    if not answer.waits:
        yield answer
        return
    if not subject.gang_key:
        yield noted(
            answer,
            "It has no PodGroup yet. If one was refused, its Events say why."
            " If the operator makes none, run `maar doctor`.",
        )
        return
    yield answer
    left_out = (*of_cluster(snapshot), *of_settings(snapshot, {}, unloaded={}))
    if GROUP_SIZES in left_out:
        # With only some of the groups, it would rule out a gang that one of the others can take.
        snapshot = dataclasses.replace(snapshot, settings=snapshot.settings | {"nodeGroups": None})
    for each in _replayed(replace(answer, left_out=left_out), snapshot, subject, now, tenant):
        yield _conditional(each) if left_out else each


def _replayed(
    answer: Explanation, snapshot: Snapshot, subject: Subject, now: float, tenant: str
) -> Iterator[Explanation]:
    kind, key = subject.kind, kinds.key_of(subject.body)
    replay = Replay(snapshot, subject, now)
    diagnosis = None if replay.outcome else replay.gang.diagnosis
    if diagnosis is None or diagnosis.reason is Reason.PLUGIN:
        yield noted(answer, _unexplained(answer))
        return
    is_backing_off = replay.gang.is_backing_off(now)
    if not (subject.fingerprint or is_backing_off):
        answer = replace(answer, replayed_reason=diagnosis.message)
    elif not (is_backing_off or diagnosis.has_cause_of(subject.fingerprint)):
        answer = noted(
            replace(answer, replayed_reason=diagnosis.message),
            f"The replay, from which the rest comes, finds another reason. It knows nothing of"
            f" {_UNKNOWN}, so go by the recorded one unless the cluster has just changed.",
        )
    with replay.with_pods() as gang:
        pod = gang.waiting.get(key) if kind is kinds.POD else None
        findings = Findings(replay.scheduler, gang, diagnosis, pod, tenant)
        holders, confined = findings.holders(), confinements(findings)
        answer = replace(
            answer,
            place=findings.place(),
            lighter_users=lighter_users(findings),
            narrowing=findings.narrowing(),
            tiers=tuple(tier_rooms(findings, confined)),
            fragmentation=fragmentation_of(findings),
            holders=tuple(holders[:_MOST_HOLDERS]),
            more_holders=len(holders[_MOST_HOLDERS:]),
            start=_PROVISIONED if _is_provisioning(subject) else start_of(findings),
        )
        yield answer
        remedies = [
            *time_remedies(findings, subject),
            *OwnRemedies(findings, subject),
            *queue_remedies(findings),
            *budget_remedies(findings),
            *NodeRemedies(findings, snapshot, confined),
        ]
    if is_backing_off:
        yield noted(answer, "The scheduler tries again by itself, after a pause.")
    elif diagnosis.reason is not Reason.EVICTIONS:
        yield from _with_suggestions(answer, snapshot, subject, replay, remedies, tenant)


def noted(answer: Explanation, note: str) -> Explanation:
    return replace(answer, notes=(*answer.notes, note))


def _with_suggestions(
    answer: Explanation,
    snapshot: Snapshot,
    subject: Subject,
    replay: Replay,
    remedies: list[Remedy],
    tenant: str,
) -> Iterator[Explanation]:
    now = replay.cache.now
    edits = partial(edits_for, snapshot, subject, now=now)
    reclaimed = with_reclaim(answer, snapshot, subject, replay, tenant)
    yield (answer := reclaimed)
    search = RemedySearch(replay, edits)
    size = sum(map(len, snapshot.objects.values()))
    proofs = min(max(_OBJECTS_FOR_PROOFS // size, _FEWEST_PROOFS), _MOST_PROOFS)
    found: list[Suggestion] = []
    for changes, outcome in search.find(remedies, most=proofs):
        advice = tuple(advice_for(tenant, each) for each in changes)
        found.append(Suggestion(advice, any(each.respec for each in changes), *outcome))
        yield (answer := replace(reclaimed, suggestions=(*found, *reclaimed.suggestions)))
    if search.was_cut_short:
        yield noted(answer, "The search reached its limit. Smaller or other changes may do too.")
    elif search.is_rough and found:
        yield noted(
            answer, "Many gangs would start first, so sizes are estimates. Less may do too."
        )
    elif not answer.suggestions:
        condition = f", {IF_NO_DIFFERENCE}" if answer.left_out else ""
        yield noted(answer, f"None of the changes that were tried would start it now{condition}.")


def _is_provisioning(subject: Subject) -> bool:
    return any(unscheduled(pod).get("reason") == Reason.PROVISIONING for pod in subject.unbound)


def _conditional(answer: Explanation) -> Explanation:
    """Marks the verdicts, for a reader who takes one without the warning above it."""
    start = answer.start
    return replace(
        answer,
        start=start and Start(f"{IF_NO_DIFFERENCE}, {start.summary}", start.time, conditional=True),
        suggestions=tuple(replace(each, conditional=True) for each in answer.suggestions),
    )


def _unexplained(answer: Explanation) -> str:
    if answer.reason:
        return (
            f"The replay does not find this obstacle: it knows nothing of {_UNKNOWN}."
            " The recorded reason stands, and no change can be checked against it."
        )
    return (
        "The scheduler has recorded no reason yet, and the replay cannot tell what it waits for."
        " Ask again in a moment. If that stays so, run `maar doctor`."
    )
