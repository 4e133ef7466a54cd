"""The rules that a Queue can be held to without looking at the others."""

from collections.abc import Collection, Iterator
from fractions import Fraction
from itertools import pairwise

from maar.api import keys
from maar.api.budgets import budget_faults
from maar.api.dns_names import is_dns_label, is_object_name
from maar.api.field_errors import FieldError
from maar.api.hierarchy import MOST_STEPS, is_weight
from maar.api.quantity import Quantity, parse_quantity
from maar.api.queue import ALL_NAMESPACES, Queue
from maar.api.queue_group_caps import group_caps_of
from maar.api.time_limits import QUEUE_LIMITS, queue_limit_faults
from maar.webhooks.rules.fields import quantity_faults

GUARANTEE = "spec.guarantee.resource"
DESERVED = "spec.deserved"
CAPABILITY = "spec.capability"

_MOST_LISTED = 5


def queue_faults(queue: Queue, old: Queue | None) -> Iterator[FieldError]:
    """An update answers only for what it changes, so an old fault never blocks another edit."""
    is_root = queue.metadata.name == keys.ROOT_QUEUE
    if is_root and queue.spec.parent and not (old and old.spec.parent == queue.spec.parent):
        yield FieldError("spec.parent", "root is the top of the tree: remove it")
    for path in changed_resources(queue, old):
        yield from quantity_faults(path, resource_lists(queue)[path])
        if is_root and old:
            yield FieldError(
                path, "cannot change, as root is the whole cluster: set it on a child queue"
            )
    if changed_resources(queue, old):
        yield from _order_faults(queue)
    if not old or hierarchy_of(queue) != hierarchy_of(old):
        yield from _hierarchy_faults(*hierarchy_of(queue))
    if not old or queue.allowed_namespaces != old.allowed_namespaces:
        yield from _namespace_faults(queue.allowed_namespaces or ())
    before, after = (old or Queue()).metadata.annotations, queue.metadata.annotations
    if any(before.get(key) != after.get(key) for key in QUEUE_LIMITS):
        yield from queue_limit_faults(queue)
    if not old or queue.spec.allowed_namespaces != old.spec.allowed_namespaces:
        yield from _parenthood_faults(queue.spec.allowed_namespaces, is_root=is_root)
    limits = queue.metadata.annotations.get(keys.NODE_GROUP_LIMITS)
    if not old or limits != old.metadata.annotations.get(keys.NODE_GROUP_LIMITS):
        yield from group_caps_of(queue).faults
    classes = queue.listed(keys.ALLOWED_PRIORITY_CLASSES)
    if not old or classes != old.listed(keys.ALLOWED_PRIORITY_CLASSES):
        yield from _priority_class_faults(classes or ())
    yield from budget_faults(queue.metadata.annotations, old.metadata.annotations if old else {})
    borrowing = queue.metadata.annotations.get(keys.UNPREEMPTABLE_BORROWING)
    is_new = not old or borrowing != old.metadata.annotations.get(keys.UNPREEMPTABLE_BORROWING)
    if is_new and borrowing not in (None, "true", "false"):
        yield FieldError(
            annotation_path(keys.UNPREEMPTABLE_BORROWING), f'"{borrowing}": use "true" or "false"'
        )


def deletion_faults(name: str, children: Collection[str]) -> Iterator[FieldError]:
    if name in (keys.ROOT_QUEUE, keys.DEFAULT_QUEUE):
        yield FieldError("metadata.name", f'queue "{name}" is built in, and cannot be deleted')
    elif children:
        yield FieldError(
            "metadata.name",
            f'queue "{name}" has child queues ({listing(children)}): delete or move them first',
        )


def resource_lists(queue: Queue) -> dict[str, dict[str, str | int]]:
    """By path, from the smallest to the largest."""
    spec = queue.spec
    return {
        GUARANTEE: spec.guarantee.resource,
        DESERVED: spec.deserved,
        CAPABILITY: spec.capability,
    }


def amounts(queue: Queue, path: str) -> dict[str, Fraction]:
    """Exact, and without the entries that are faults in themselves."""
    parsed = {name: _valid(quantity) for name, quantity in resource_lists(queue)[path].items()}
    return {name: amount for name, amount in parsed.items() if amount is not None}


def changed_resources(queue: Queue, old: Queue | None) -> list[str]:
    old = old or Queue()
    return [
        path
        for path, given in resource_lists(queue).items()
        if given.keys() != resource_lists(old)[path].keys()
        or amounts(queue, path) != amounts(old, path)
    ]


def hierarchy_of(queue: Queue) -> tuple[str, str]:
    """The path and the weights in its annotations."""
    annotations = queue.metadata.annotations
    return annotations.get(keys.HIERARCHY, ""), annotations.get(keys.HIERARCHY_WEIGHTS, "")


def annotation_path(key: str) -> str:
    return f"metadata.annotations[{key}]"


def listing(names: Collection[str]) -> str:
    more = f" and {len(names) - _MOST_LISTED} more" if len(names) > _MOST_LISTED else ""
    return ", ".join(sorted(names)[:_MOST_LISTED]) + more


def _valid(quantity: Quantity) -> Fraction | None:
    try:
        amount = parse_quantity(quantity)
    except ValueError:
        return None
    return amount if amount >= 0 else None


def _order_faults(queue: Queue) -> Iterator[FieldError]:
    given = resource_lists(queue)
    for name, amount in amounts(queue, GUARANTEE).items():
        if amount and name not in given[DESERVED]:
            yield FieldError(
                f"{DESERVED}[{name}]",
                f"is missing, but the queue has a guarantee of {given[GUARANTEE][name]}: "
                "set it to that or more",
            )
    for lower, upper in pairwise(given):
        ceilings = amounts(queue, upper)
        for name, amount in amounts(queue, lower).items():
            if amount > ceilings.get(name, amount):
                yield FieldError(
                    f"{lower}[{name}]",
                    f"{given[lower][name]} is more than {upper}[{name}], {given[upper][name]}: "
                    "lower the one or raise the other",
                )


def _hierarchy_faults(path: str, weights: str) -> Iterator[FieldError]:
    if not path and not weights:
        return
    where = annotation_path(keys.HIERARCHY_WEIGHTS)
    if not path or path.count("/") != weights.count("/"):
        yield FieldError(
            where,
            f'"{weights}" does not match {keys.HIERARCHY}, "{path}": '
            "give one weight for each step, such as 1/2/3 for root/eng/dev",
        )
    elif path.count("/") >= MOST_STEPS:
        yield FieldError(
            annotation_path(keys.HIERARCHY), f"has over {MOST_STEPS} steps: merge some"
        )
    elif not all(map(is_weight, weights.split("/"))):
        yield FieldError(where, f'"{weights}": make every weight a positive number')


def _priority_class_faults(classes: Collection[str]) -> Iterator[FieldError]:
    for name in sorted(classes):
        if not is_object_name(name):
            yield FieldError(
                annotation_path(keys.ALLOWED_PRIORITY_CLASSES),
                f'"{name}" cannot name a PriorityClass: list names separated by commas, '
                "or remove the annotation to allow all but the system- classes",
            )


def _parenthood_faults(namespaces: list[str], *, is_root: bool) -> Iterator[FieldError]:
    path = "spec.allowedNamespaces"
    if is_root and namespaces:
        yield FieldError(path, "root cannot be a NamespaceQueue's parent: set it on a child queue")
    for position, name in enumerate(namespaces):
        if not (is_dns_label(name) or namespaces == [ALL_NAMESPACES]):
            yield FieldError(
                f"{path}[{position}]",
                f'"{name[:100]}" cannot name a namespace: list names, or "*" alone for all',
            )


def _namespace_faults(namespaces: Collection[str]) -> Iterator[FieldError]:
    for name in sorted(namespaces):
        if not is_dns_label(name):
            yield FieldError(
                annotation_path(keys.ALLOWED_NAMESPACES),
                f'"{name}" cannot name a namespace: list names separated by commas, '
                "or remove the annotation to allow every namespace",
            )
