"""The old path, until the last importer has moved to `planning`."""

from maar.operator.job.planning.pods import KnownPods as Roster

__all__ = ["Roster"]
