"""The tiers that a list of node labels defines."""

from collections.abc import Mapping, Sequence

HOSTNAME = "kubernetes.io/hostname"


def tier_numbers(labels: Sequence[str]) -> dict[str, int]:
    """By label. The widest comes first in the list. A single node is tier 0, and a leaf is 1."""
    lowest = 0 if HOSTNAME in labels[-1:] else 1
    return {label: lowest + height for height, label in enumerate(reversed(labels))}


def domains_of(labels: Sequence[str], values: Mapping[str, str]) -> list[tuple[int, str]]:
    """A node's tiers and domains, from the narrowest up to the first label that it lacks.

    A domain is named by its whole path, so two spines can each have a rack of one name.
    """
    numbers, own = tier_numbers(labels), list[str]()
    for label in reversed(labels):
        if not values.get(label):
            break
        own.insert(0, label)
    paths = ("/".join(values[each] for each in own[: n + 1]) for n in range(len(own)))
    return [(numbers[label], path) for label, path in zip(own, paths, strict=True)][::-1]
