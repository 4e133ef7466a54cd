"""The old path, until the last importer has moved to `planning`."""

from maar.operator.job.planning.census import Census, take_census

__all__ = ["Census", "take_census"]
