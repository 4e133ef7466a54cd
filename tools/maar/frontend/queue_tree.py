"""The tree of Queues, with what each one uses beside the most that it may."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from maar.api import cards, keys
from maar.api.kinds import Object, key_of
from maar.api.quantity import CPU, MEMORY, PODS, Amounts, amounts_of, format_amount
from maar.frontend.text import table

_BAR_WIDTH = 8
FULL_BAR = f"[{'#' * _BAR_WIDTH}]"
_LONGEST_EXACT_AMOUNT = 6


def state_of(queue: Object) -> str:
    return str(queue.get("status", {}).get("state") or "Open")


def parent_of(queue: Object) -> str:
    """Empty for the root."""
    if namespace := queue["metadata"].get("namespace"):
        from maar.api.namespace_queue import parent_key

        return parent_key(namespace, queue.get("spec", {}).get("parent", ""))
    if key_of(queue) == keys.ROOT_QUEUE:
        return ""
    return str(queue.get("spec", {}).get("parent") or keys.ROOT_QUEUE)


def waiting_in(queue: Object) -> int:
    status = queue.get("status", {})
    return int(status.get("pending", 0) + status.get("inqueue", 0))


@dataclass(frozen=True, slots=True)
class Branch:
    queue: Object
    path: tuple[str, ...]
    """From the top of the tree down to this queue."""
    inherited: Amounts
    """The tightest of the caps above it and the size of the cluster."""

    @property
    def used(self) -> Amounts:
        return amounts_of(self.queue.get("status", {}).get("allocated"))

    def quota(self, field: str) -> Amounts:
        spec = self.queue.get("spec", {})
        found = spec.get(field, {})
        return amounts_of(found.get("resource") if field == "guarantee" else found)


def branches(queues: Sequence[Object], cluster: Amounts) -> Iterator[Branch]:
    """Depth first, by name. A queue whose parent is missing, or below it, hangs from the root."""
    unseen = {key_of(each): each for each in sorted(queues, key=key_of)}
    children = defaultdict(list)
    for name, queue in unseen.items():
        children[parent_of(queue)].append(name)
    top: tuple[tuple[str, ...], Amounts] = ((), cluster)
    # Strays come before what hangs from them.
    starts = sorted(unseen, key=lambda n: (n != keys.ROOT_QUEUE, parent_of(unseen[n]) in unseen))
    for start in starts:
        stack = [(start, *top)]
        while stack:
            name, above, inherited = stack.pop()
            if name not in unseen:
                continue
            branch = Branch(unseen.pop(name), (*above, name), inherited)
            yield branch
            caps = branch.quota("capability")
            limits = inherited | {r: min(cap, inherited.get(r, cap)) for r, cap in caps.items()}
            stack += [(child, branch.path, limits) for child in reversed(children[name])]
            if name == keys.ROOT_QUEUE:
                top = (branch.path, limits)


def frame(queues: Sequence[Object], cluster: Amounts, *, under: str, wide: bool) -> list[str]:
    """The lines of `maar top`, for the whole tree or for the queue `under` and those below it."""
    shown = [each for each in branches(queues, cluster) if not under or under in each.path]
    if not shown:
        return ["No queues found."]
    named = {name for each in shown for name in each.used if name != PODS}
    for field in ("capability", "deserved", "guarantee"):
        named.update(name for each in shown for name in each.quota(field))
    resources = [CPU, MEMORY, *sorted(named - {CPU, MEMORY}, key=_column_order)]
    return table([_row(each, resources, len(shown[0].path), wide=wide) for each in shown])


def _column_order(resource: str) -> tuple[str, str]:
    """A device class's capacities follow its count."""
    capacity, found, name = resource.partition(".deviceclass/")
    return (f"deviceclass/{name}", capacity) if found else (resource, "")


def _row(branch: Branch, resources: Sequence[str], top_depth: int, *, wide: bool) -> Object:
    return {
        "QUEUE": "  " * (len(branch.path) - top_depth) + branch.path[-1],
        "STATE": state_of(branch.queue),
        "RUNNING": branch.queue.get("status", {}).get("running", 0),
        "WAITING": waiting_in(branch.queue),
        **{_heading(name): _cell(branch, name, wide=wide) for name in resources},
    }


def _heading(resource: str) -> str:
    return resource.upper() if resource in (CPU, MEMORY) else resource


def _cell(branch: Branch, resource: str, *, wide: bool) -> str:
    used, cap = branch.used.get(resource, 0), branch.quota("capability").get(resource)
    limit = branch.inherited.get(resource) if cap is None else cap
    text = _brief(resource, used)
    if limit is not None:
        most = _brief(resource, limit)
        text = f"{_bar(used, limit)} {text}/{f'({most})' if cap is None else most}"
    for field in ("deserved", "guarantee") if wide else ("deserved",):
        if (amount := branch.quota(field).get(resource)) is not None:
            text += f" {field} {_brief(resource, amount)}"
    return text


def _bar(used: int, limit: int) -> str:
    """Empty only if nothing is used, and full only if nothing is left."""
    filled = 0
    if used > 0:
        filled = _BAR_WIDTH if used >= limit else max(used * _BAR_WIDTH // limit, 1)
    return f"[{'#' * filled:.<{_BAR_WIDTH}}]"


def _brief(resource: str, amount: int) -> str:
    if resource in (cards.VGPU_MEMORY, cards.GPU_MEMORY):
        return _brief(MEMORY, amount << 20)  # They count MiB.
    exact = format_amount(resource, amount)
    if len(exact) <= _LONGEST_EXACT_AMOUNT:
        return exact
    if resource == CPU:
        return f"{amount / 1000:.1f}"
    for power in (50, 40, 30, 20, 10):
        # It has a suffix only for a resource that is counted in bytes.
        unit = format_amount(resource, 1 << power)
        if amount >> power > 0 and unit.endswith("i"):
            return f"{amount / (1 << power):.1f}{unit[1:]}"
    return exact
