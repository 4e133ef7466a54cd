"""`maar simulate --history`: the cluster's past work, in place of a snapshot's present work."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import typer

from maar.api import keys, kinds
from maar.api.kinds import Object, key_of
from maar.api.times import parse_time
from maar.cli.connection import fail, run
from maar.cli.history_text import warn_of_gap
from maar.cli.periods import period
from maar.frontend.history_queries import items_of
from maar.frontend.text import printable
from maar.history.replay import jobs_of, prerequisites_of
from maar.kube.client import Client
from maar.simulate.inputs.checks import faults_in
from maar.simulate.inputs.manifests import Manifest, Manifests
from maar.simulate.inputs.scenario import WORK_KINDS

_PLACE = "the history"
_KINDS = {kind.name: kind for kind in (kinds.JOB, kinds.QUEUE, kinds.PRIORITY_CLASS)}


def add_history(
    manifests: Manifests, since: str, until: str | None, kubeconfig: Path | None, context: str
) -> None:
    """Raises InputError."""
    spec = period(since, until) | {"report": "Replay"}

    async def fetch(client: Client, _: str) -> list[Object]:
        return [each async for each in items_of(client, "", spec, warn_of_gap) if each["podSets"]]

    if not (attempts := run(fetch, kubeconfig, context)):
        fail("nothing ran in that period")
    manifests.objects = {key: each for key, each in manifests.objects.items() if _stays(each)}
    known = {(kind.name, key) for kind, key in manifests.objects}
    known |= {(kinds.QUEUE.name, keys.DEFAULT_QUEUE), (kinds.QUEUE.name, keys.ROOT_QUEUE)}
    needed = {(each["kind"], key_of(each)): each for each in prerequisites_of(attempts)}
    manifests.add(_sound(each for key, each in needed.items() if key not in known), _PLACE)
    # The time before the first arrival would only dilute the averages.
    start = max(parse_time(spec["since"]), min(parse_time(each["queued"]) for each in attempts))
    manifests.add(_sound(jobs_of(attempts, since=start)), _PLACE)


def _sound(bodies: Iterable[Object]) -> Iterator[Object]:
    """One tenant's odd work must not spoil the replay of a whole cluster."""
    for body in bodies:
        kind = _KINDS[body["kind"]]
        if faults := faults_in(kind, body, is_stored=False):
            problem = f"warning: left out {kind.name} {key_of(body)}: {faults[0]}"
            typer.echo(printable(problem), err=True)
        else:
            yield body


def _stays(manifest: Manifest) -> bool:
    """The history has a snapshot's gangs too. Other schedulers' pods still take their room."""
    if manifest.kind not in (*WORK_KINDS, *kinds.WORKFLOWS) or not manifest.is_stored:
        return True
    annotations = manifest.body["metadata"].get("annotations", {})
    return manifest.kind is kinds.POD and keys.GROUP_NAME not in annotations
