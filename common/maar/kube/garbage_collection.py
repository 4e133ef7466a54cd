"""Thresholds for Python's collector. With its own, it would walk a cluster again and again."""

import gc


def tune_for_component() -> None:
    """For the operator and the scheduler, whose memory has a limit and who run for months.

    With a higher first threshold, searches for victims leave tens of MiB of garbage about.
    """
    gc.set_threshold(20_000, 20, 50)


def tune_for_snapshots() -> None:
    """For a process that loads a whole cluster at once, and keeps nearly all that it makes."""
    gc.set_threshold(200_000, 20, 20)
