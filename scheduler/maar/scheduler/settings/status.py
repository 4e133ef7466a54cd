"""The status of the SchedulerConfig."""

from collections.abc import Mapping, Sequence

from maar.api.faults import Fault
from maar.api.kinds import Object
from maar.api.schedulerconfig import APPLIED, Condition, SchedulerConfigStatus, Setting
from maar.api.settings import Sources
from maar.api.times import format_time


def status_of(
    body: Object,
    sources: Sources,
    values: Mapping[str, Setting],
    faults: Mapping[str, Sequence[Fault]],
    *,
    now: float,
) -> SchedulerConfigStatus:
    """`faults` has an entry for each type of condition."""
    effective = dict(values)
    for component in ("operator", "webhook"):
        # Their flags are theirs alone to know, so only what the resource sets can be reported.
        verbosity = Sources(resource=sources.resource).effective(component, now=now)["verbosity"]
        if verbosity.source == "resource":
            effective[f"{component}Verbosity"] = verbosity
    return SchedulerConfigStatus(
        observed_generation=body["metadata"]["generation"],
        conditions=[_condition(body, type, found, sources, now) for type, found in faults.items()],
        effective=effective,
        last_good=sources.last_good,
    )


def _condition(
    body: Object, type: str, faults: Sequence[Fault], sources: Sources, now: float
) -> Condition:
    generation = body["metadata"]["generation"]
    subject = f"Generation {generation}" if type == APPLIED else "The --scheduler-conf file"
    if faults:
        listed = "; ".join(map(str, faults))
        message = f"{subject} is refused, and the last good settings stay active: {listed}"
    else:
        message = f"{subject} is applied"
        if type == APPLIED and sources.deleted:
            kept = ", ".join(sorted(sources.deleted))
            message += f". Kept from a deleted SchedulerConfig until set again: {kept}"
    condition = Condition(
        type=type,
        status="False" if faults else "True",
        reason="Refused" if faults else "Applied",
        message=message,
        observed_generation=generation,
        last_transition_time=format_time(now),
    )
    for old in body.get("status", {}).get("conditions", ()):
        if (old["type"], old["status"]) == (type, condition.status):
            condition.last_transition_time = old["lastTransitionTime"]
    return condition
