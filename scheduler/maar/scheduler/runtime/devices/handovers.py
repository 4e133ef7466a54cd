"""How far a device plugin has got with a pod's cards, as the pod tells."""

from maar.api import cards
from maar.api.times import parse_time
from maar.api.views import PodView


def is_awaited(view: PodView) -> bool:
    """The kubelet has yet to ask the device plugin for this bound pod's cards."""
    annotations = view.metadata.annotations
    if _is_past_admission(view):
        return False
    if _has_limit(view, cards.VGPU_NUMBER):
        return annotations.get(cards.BIND_PHASE) == cards.ALLOCATING
    is_shared = _has_limit(view, cards.GPU_MEMORY) or _has_limit(view, cards.GPU_NUMBER)
    return is_shared and annotations.get(cards.GPU_ASSIGNED) != "true"


def is_leftover(view: PodView) -> bool:
    """Nobody will ask for the cards that it lists, so the plugin would give them to another pod."""
    return "," in view.metadata.annotations.get(cards.TO_ALLOCATE, "") and not is_awaited(view)


def bound_at(view: PodView) -> float:
    """Not from the annotations, which its tenant may be able to edit."""
    scheduled = view.status.condition("PodScheduled")
    moment = (scheduled and scheduled.last_transition_time) or view.metadata.creation_timestamp
    return parse_time(moment) if moment else 0.0


def _is_past_admission(view: PodView) -> bool:
    """The kubelet reports on containers only once the device plugins have answered."""
    return view.status.phase != "Pending" or bool(view.status.container_statuses)


def _has_limit(view: PodView, resource: str) -> bool:
    limits = (each.resources.limits for each in view.spec.containers if each.resources)
    return any(str(each.get(resource, 0)) != "0" for each in limits)
