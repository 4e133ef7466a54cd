"""Whether the history answers, if it is installed, and whether it has missed anything lately."""

import time
from collections.abc import AsyncIterator

from maar.api import kinds
from maar.api.times import format_time, parse_time
from maar.doctor.findings import Finding, Install, components
from maar.kube.queries import QueryError, UnansweredError, ask

_ANSWER_SECONDS = 10
_LATELY_SECONDS = 86400
_LONGEST_RESTART_SECONDS = 300


async def check_history(install: Install) -> AsyncIterator[Finding]:
    for history in await components(install.client, "history"):
        logs = history.logs_command
        spec = {"since": format_time(time.time() - _LATELY_SECONDS), "limit": 1}
        try:
            answer = await ask(
                install.client, kinds.CLUSTER_HISTORY_QUERY, "", spec, seconds=_ANSWER_SECONDS
            )
        except (QueryError, UnansweredError) as error:
            yield Finding(f"{error}: see `{logs}`, and whether its volume is bound")
            continue
        if time.time() - parse_time(answer["recordedUntil"]) > _LONGEST_RESTART_SECONDS:
            yield Finding(
                f"nothing has been recorded since {answer['recordedUntil']}: see `{logs}`"
            )
        for gap in answer["gaps"]:
            if parse_time(gap["until"]) - parse_time(gap["since"]) > _LONGEST_RESTART_SECONDS:
                text = f"it was not recording from {gap['since']} to {gap['until']}"
                yield Finding(text, is_warning=True)
