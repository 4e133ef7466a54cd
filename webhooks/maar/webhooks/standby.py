"""While Volcano runs, its own admission decides on its kinds, and Maar's lets them all pass."""

from collections.abc import Mapping
from functools import partial

from maar.api import kinds
from maar.runtime.volcano import VolcanoWatch
from maar.webhooks.review import Request, Verdict
from maar.webhooks.server import Hook


def standing_by(hooks: Mapping[str, Hook], volcano: VolcanoWatch) -> dict[str, Hook]:
    async def unless_volcano_runs(hook: Hook, request: Request) -> Verdict:
        return Verdict() if volcano.present.is_set() else await hook(request)

    maars_own = f"/{kinds.SCHEDULER_CONFIG.plural}/"
    return {
        path: hook if path.startswith(maars_own) else partial(unless_volcano_runs, hook)
        for path, hook in hooks.items()
    }
