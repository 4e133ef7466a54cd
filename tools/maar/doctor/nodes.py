"""The nodes on which jobs fail that do well elsewhere."""

import time
from collections.abc import AsyncIterator

from maar.api import kinds
from maar.api.node_failure_history import NodeFailureHistory
from maar.api.times import parse_time
from maar.doctor.findings import Finding, Install
from maar.scheduler.cache.suspicion import describe


async def check_nodes(install: Install) -> AsyncIterator[Finding]:
    for body in await install.all(kinds.NODE_FAILURE_HISTORY):
        history = NodeFailureHistory.model_validate(body)
        name = history.metadata.name
        for each in [s for s in history.spec.suspicions if time.time() < parse_time(s.until)][:1]:
            yield Finding(
                f"{describe(name, each)}. Take it out with `kubectl cordon {name}`, or clear it"
                f" with `kubectl delete nodefailurehistory {name}`",
                is_warning=True,
            )
