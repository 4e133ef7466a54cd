"""The rules for a HyperNode, among the others."""

from collections.abc import Collection, Iterator

from maar.api.field_errors import FieldError
from maar.api.hypernode import HyperNode
from maar.topology.members import member_fault
from maar.topology.tree import Fault, Tree
from maar.webhooks.rules.fields import object_name_faults

# A tree gets new tiers one HyperNode at a time, and so passes through these.
_PASSING = ("TierOrder", "TierNameConflict")
_YOUNGEST = "9999-12-31T23:59:59Z"


def member_faults(new: HyperNode, old: HyperNode | None) -> Iterator[FieldError]:
    """A member that was there before is not held against an update."""
    if not new.spec.members and (old is None or old.spec.members):
        yield FieldError("spec.members", "is empty: add a Node or a HyperNode")
    known = {each.model_dump_json() for each in old.spec.members} if old else set()
    for place, member in enumerate(new.spec.members):
        path = f"spec.members[{place}]"
        if known and member.model_dump_json() in known:
            continue
        if fault := member_fault(member):
            yield _field_error(f"{path}.{fault}")
        elif exact := member.selector.exact_match:
            yield from object_name_faults(f"{path}.selector.exactMatch.name", exact.name)


def tree_verdict(
    new: HyperNode, old: HyperNode | None, stored: Collection[HyperNode]
) -> tuple[list[FieldError], list[str]]:
    """The faults and the warnings. Only a change that leaves out more of the tree is refused."""
    others = [each for each in stored if each.key != new.key]
    if old is None:
        new = new.model_copy(deep=True)
        new.metadata.creation_timestamp = _YOUNGEST
    before, after = Tree([*others, old] if old else others).faults, Tree([*others, new]).faults
    is_retiered = old is not None and old.spec.tier != new.spec.tier
    faults, warnings = [], []
    for name, fault in after.items():
        if name in before and name != new.key:
            continue
        if new.key in before or (is_retiered and fault.reason in _PASSING):
            warnings.append(f'HyperNode "{name}" is left out until this is mended: {fault.message}')
        else:
            faults.append(_refusal(name, fault, is_own=name == new.key))
    return faults, warnings


def _refusal(name: str, fault: Fault, *, is_own: bool) -> FieldError:
    if is_own:
        return _field_error(fault.message)
    return FieldError("spec", f'it would make HyperNode "{name}" invalid: {fault.message}')


def _field_error(text: str) -> FieldError:
    path, _, message = text.partition(": ")
    return FieldError(path, message)
