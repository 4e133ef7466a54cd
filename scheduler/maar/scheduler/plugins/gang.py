"""Gangs below their minimum go first. The plugin's switches also turn the minimum on and off."""

from maar.plugin import Gang, Plugin


class MinimumFirst(Plugin):
    def sort(self, gang: Gang) -> float:
        return 0 if gang.missing else 1
