"""What is wrong with the input's HyperNodes, taken together."""

from maar.api import kinds
from maar.api.field_errors import FieldError
from maar.api.hypernode import HyperNode
from maar.simulate.inputs.manifests import InputError, Manifests
from maar.snapshot.snapshot import Snapshot
from maar.topology.tree import Tree


def check_network(snapshot: Snapshot, manifests: Manifests) -> list[str]:
    """Raises InputError for what admission refuses. Returns notes on what a cluster lives with."""
    bodies = snapshot.of(kinds.HYPER_NODE).values()
    tree = Tree(HyperNode.model_validate(body) for body in bodies)
    problems, notes = [], []
    for name, fault in tree.faults.items():
        manifest = manifests.objects[kinds.HYPER_NODE, name]
        complaint = manifest.complaint(FieldError("", fault.message))
        if manifest.is_stored:
            notes.append(f"Left out: {complaint}")
        else:
            problems.append(complaint)
    if problems:
        raise InputError(problems)
    if bodies and snapshot.policy.topology_labels:
        return ["The HyperNodes are not used, since the settings have topologyLabels"]
    for name, body in snapshot.of(kinds.NODE).items() if bodies else ():
        path, overruled = tree.position(name, body["metadata"].get("labels", {}))
        if overruled:
            also = f'though "{overruled[0]}" selects it too'
            notes.append(f'Node {name} is in HyperNode "{path[0]}", {also}')
    return notes
