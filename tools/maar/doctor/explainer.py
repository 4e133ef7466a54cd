"""Whether tenants get their answers, if the explainer is installed."""

from collections.abc import AsyncIterator

from maar.api import kinds
from maar.doctor.findings import Finding, Install, components
from maar.kube.errors import ApiError
from maar.kube.queries import ask

_ANSWER_SECONDS = 8


async def check_explainer(install: Install) -> AsyncIterator[Finding]:
    for each in await components(install.client, "explainer"):
        try:
            await ask(
                install.client, kinds.QUEUE_QUERY, each.namespace, {}, seconds=_ANSWER_SECONDS
            )
        except ApiError as error:
            logs = each.logs_command
            text = f"{error}, so tenants get only recorded reasons and no queues: see `{logs}`"
            yield Finding(text, is_warning=True)
