"""The old path, until the last importer has moved to `planning`."""

from maar.operator.job.planning.plan import Observed, Plan, plan
from maar.operator.job.planning.plan import Prerequisites as Supplies

__all__ = ["Observed", "Plan", "Supplies", "plan"]

Plan.supplies = property(lambda self: self.prerequisites)  # type: ignore[attr-defined]
