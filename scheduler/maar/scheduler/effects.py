"""What makes the scheduler's decisions true: the API server, a simulation, or a test."""

from abc import ABC, abstractmethod

from maar.scheduler import decisions
from maar.scheduler.scheduler import Scheduler

# A cycle for each of so many stale diagnoses costs little, so `step` renews them at once.
FEW_STALE = 16


class Effects(ABC):
    """The scheduler has acted on each decision already. `Scheduler` is told if one fails."""

    scheduler: Scheduler

    @abstractmethod
    def admit(self, decision: decisions.Admitted) -> None: ...

    @abstractmethod
    def bind(self, decision: decisions.Placed) -> None: ...

    @abstractmethod
    def evict(self, decision: decisions.Evicted) -> None:
        """It may be a `Moved` or a `Revoked`."""

    @abstractmethod
    def release(self, decision: decisions.Released) -> None: ...

    def ask_extenders(self, decision: decisions.ExtenderRequest | decisions.VoteRequest) -> None:
        raise NotImplementedError("a cache that reaches extenders needs Effects that ask them")

    def announce(self, decision: decisions.Notice) -> None:  # noqa: B027
        """These change nothing in the cluster."""

    def apply(self, decision: decisions.Decision) -> None:
        match decision:
            case decisions.Admitted():
                self.admit(decision)
            case decisions.Placed():
                self.bind(decision)
            case decisions.Evicted():
                self.evict(decision)
            case decisions.Released():
                self.release(decision)
            case decisions.ExtenderRequest() | decisions.VoteRequest():
                self.ask_extenders(decision)
            case _:
                self.announce(decision)

    def step(self, now: float, *, most_stale: float = FEW_STALE) -> bool:
        """Returns whether there was any work. Stale diagnoses count, if there are few."""
        made = self.scheduler.step(now)
        if made is None and most_stale and 0 < len(self.scheduler.queue.stale) <= most_stale:
            made = self.scheduler.retry_stale(now)
        for decision in made or ():
            self.apply(decision)
        return made is not None
