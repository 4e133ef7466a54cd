"""The old path, until the last importer has moved to `planning`."""

from maar.operator.job.planning.phases import FINAL
from maar.operator.job.planning.phases import StatusDraft as Draft

__all__ = ["FINAL", "Draft"]
