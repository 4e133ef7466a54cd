"""What the Cache asks of each of its parts that follow the clock, or wait for the next step."""

import math


class Feature:
    @property
    def next_timer(self) -> float:
        """When time alone gives it work."""
        return math.inf

    def tidy(self) -> None:
        """On a standby, which takes no steps: lets go of what it has kept for one."""
