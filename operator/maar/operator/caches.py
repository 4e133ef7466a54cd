"""What the controllers know about the cluster."""

from dataclasses import dataclass

from maar.api.command import Command
from maar.api.job import Job
from maar.api.podgroup import PodGroup
from maar.api.queue import Queue
from maar.api.views import PodView
from maar.runtime.store import Store


@dataclass(frozen=True, slots=True)
class Caches:
    """Each store is synced before a controller runs, and may trail the API server."""

    jobs: Store[Job]
    groups: Store[PodGroup]
    queues: Store[Queue]
    commands: Store[Command]
    pods: Store[PodView]
    """The pods of Jobs, and all others that name Maar as their scheduler."""
