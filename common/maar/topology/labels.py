"""The tiers that a list of node labels defines."""

from collections.abc import Iterator, Mapping, Sequence

from maar.api.dns_names import is_label_key
from maar.api.field_errors import FieldError
from maar.api.schedulerconfig import SchedulerConfig

HOSTNAME = "kubernetes.io/hostname"
# Each costs time in every cycle of a gang with a topology.
MOST_TIERS = 8


def label_faults(path: str, labels: Sequence[str]) -> Iterator[FieldError]:
    if len(labels) > MOST_TIERS:
        yield FieldError(path, f"has {len(labels)} tiers; use at most {MOST_TIERS}")
        return
    for index, label in enumerate(labels):
        if not is_label_key(label):
            why = f"{label[:100]!r} is not a label's key; write it like example.com/rack"
            yield FieldError(f"{path}[{index}]", why)
        elif label in labels[:index]:
            yield FieldError(f"{path}[{index}]", f'"{label}" is listed twice; keep one')


def labels_in_effect(config: SchedulerConfig | None) -> list[str]:
    """As the scheduler last reported them, from whichever source."""
    setting = config.status.effective.get("topologyLabels") if config else None
    return list(setting.value) if setting and isinstance(setting.value, list) else []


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
