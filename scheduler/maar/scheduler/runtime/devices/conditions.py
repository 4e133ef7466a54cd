"""Binding conditions: a device's driver says when a pod may be bound."""

from collections.abc import Iterator
from typing import NamedTuple

from maar.api.kinds import Object
from maar.api.times import format_duration, parse_time
from maar.scheduler.devices.claims.objects import Claim

_LIMIT_SECONDS = 600


class Unready(NamedTuple):
    message: str
    is_final: bool = False


def unready(claim: Claim, *, now: float, waiting_since: float) -> Unready | None:
    """The limit runs from the allocation, so that it outlasts a restart."""
    status = claim.body["status"]
    missing = ""
    for result, true in _true_conditions(status):
        device = f'device "{result["device"]}" of {claim}'
        if failed := true.intersection(result.get("bindingFailureConditions") or ()):
            return Unready(f"{device} reports {min(failed)}", is_final=True)
        if lacking := set(result.get("bindingConditions") or ()) - true:
            missing = missing or f"{device} to report {min(lacking)}"
    if not missing:
        return None
    moment = status["allocation"].get("allocationTimestamp")
    if now - (parse_time(moment) if moment else waiting_since) > _LIMIT_SECONDS:
        return Unready(f"waited {format_duration(_LIMIT_SECONDS)} for {missing}", is_final=True)
    return Unready(f"waiting for {missing}")


def _true_conditions(status: Object) -> Iterator[tuple[Object, set[str]]]:
    for result in (status["allocation"].get("devices") or {}).get("results") or ():
        if result.get("bindingConditions"):
            reports = (each for each in status.get("devices") or () if _is_about(each, result))
            conditions = (each for report in reports for each in report.get("conditions") or ())
            yield result, {each["type"] for each in conditions if each["status"] == "True"}


def _is_about(report: Object, result: Object) -> bool:
    return all(
        report.get(key) == result.get(key) for key in ("driver", "pool", "device", "shareID")
    )
