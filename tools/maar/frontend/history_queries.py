"""Asks the history component, page by page, and says what it may have missed."""

from collections.abc import AsyncGenerator, Callable
from typing import TYPE_CHECKING

from maar.api.kinds import CLUSTER_HISTORY_QUERY, HISTORY_QUERY, Object
from maar.api.times import parse_time

if TYPE_CHECKING:
    from maar.kube.client import Client

_ANSWER_SECONDS = 20
_MOST_GAPS_SHOWN = 3
_HINT = "Is the chart's history.enabled set? `maar doctor` checks the component"


async def items_of(
    client: "Client", namespace: str, spec: Object, warn: Callable[[str], None]
) -> AsyncGenerator[Object]:
    """Of all namespaces, if none is given. `warn` is told of gaps in the period."""
    spec = {name: value for name, value in spec.items() if value}
    answer = await _ask(client, namespace, spec)
    for warning in _warnings(answer, has_start="since" in spec):
        warn(warning)
    if spec.get("report") == "Usage":
        spec |= {"since": answer["since"], "until": answer["until"]}
    seen = set()
    while True:
        for item in answer["items"]:
            # An attempt that ends between two pages is on both.
            if "id" not in item or item["id"] not in seen:
                seen.add(item.get("id"))
                yield item
        if "continue" not in answer:
            return
        answer = await _ask(client, namespace, spec | {"continue": answer["continue"]})


async def _ask(client: "Client", namespace: str, spec: Object) -> Object:
    from maar.kube.errors import ForbiddenError, NotFoundError
    from maar.kube.queries import UnansweredError, ask

    kind = HISTORY_QUERY if namespace else CLUSTER_HISTORY_QUERY
    try:
        return await ask(client, kind, namespace, spec, seconds=_ANSWER_SECONDS)
    except UnansweredError as error:
        raise UnansweredError(f"{error}. {_HINT}") from None
    except NotFoundError:
        if not namespace:
            raise
        # A namespace that has been deleted holds no query, and still has a history.
        return await _ask(client, "", spec | {"namespace": namespace})
    except ForbiddenError as error:
        hint = "The role maar-view allows it where it is bound, if history.enabled is set"
        raise ForbiddenError(f"{error}. {hint}", code=error.code) from None


def _warnings(answer: Object, *, has_start: bool) -> list[str]:
    gaps = answer["gaps"]
    warnings = [
        f"gap in the history from {gap['since']} to {gap['until']}: "
        "work that was deleted in that time is missing or incomplete"
        for gap in gaps[:_MOST_GAPS_SHOWN]
    ]
    if len(gaps) > _MOST_GAPS_SHOWN:
        warnings.append("there are more gaps, none longer: a shorter period shows them")
    if has_start and answer["since"] < answer["recordedSince"]:
        warnings.insert(0, f"the history is complete only since {answer['recordedSince']}")
    if parse_time(answer["until"]) - parse_time(answer["recordedUntil"]) > 60:
        warnings.append(f"gap in the history: nothing is recorded since {answer['recordedUntil']}")
    return warnings
