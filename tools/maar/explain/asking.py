"""Puts a question to the explainer, for a user who may not read the cluster."""

import asyncio
from contextlib import suppress

from maar.api import kinds
from maar.api.kinds import Kind, Object
from maar.kube.client import Client
from maar.kube.errors import ApiError, ForbiddenError, NotFoundError
from maar.kube.queries import NotInstalledError, QueryError, UnansweredError, ask

_QUEUES_SECONDS = 8
_REPLAY_SECONDS = 100
_PATIENCE_SECONDS = 2
_DOWN = "Maar's explainer does not answer (an administrator can run `maar doctor`)"


async def ask_for_queues(client: Client, namespace: str, spec: Object) -> Object:
    """Raises an ApiError whose text says why there is no answer."""
    return await _ask(client, kinds.QUEUE_QUERY, namespace, spec, _QUEUES_SECONDS)


async def ask_for_replay(client: Client, namespace: str, spec: Object) -> Object:
    """As `ask_for_queues`. A replay may take long, so a quick query tells whether anybody works."""
    replay = asyncio.create_task(
        _ask(client, kinds.EXPLAIN_QUERY, namespace, spec, _REPLAY_SECONDS)
    )
    try:
        await asyncio.wait([replay], timeout=_PATIENCE_SECONDS)
        if not replay.done():
            try:
                with suppress(QueryError):
                    await ask_for_queues(client, namespace, {})
            except ApiError:
                if not replay.done():
                    raise
        return await replay
    finally:
        replay.cancel()
        await asyncio.gather(replay, return_exceptions=True)


async def _ask(client: Client, kind: Kind, namespace: str, spec: Object, seconds: float) -> Object:
    try:
        return await ask(client, kind, namespace, spec, seconds=seconds)
    except UnansweredError:
        raise UnansweredError(_DOWN) from None
    except (NotFoundError, NotInstalledError) as error:
        raise UnansweredError(f"Maar's explainer cannot be asked: {error}") from None
    except ForbiddenError as error:
        raise ForbiddenError(
            "you may neither read the whole cluster nor ask Maar's explainer. That takes the role"
            f' maar-view in namespace "{namespace}", and the chart\'s explainer.enabled ({error})',
            code=error.code,
        ) from None
