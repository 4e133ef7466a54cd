"""The old path, until the last importer has moved to `planning`."""

from maar.operator.job.planning.spec import CheckedSpec as Blueprint

__all__ = ["Blueprint"]
