"""Gangs below their minimum go first. The plugin's switches also turn the minimum on and off."""

from maar.scheduler.cluster.gangs import Gang


class MinimumFirst:
    def gang_rank(self, gang: Gang) -> float:
        return 0 if gang.missing else 1
