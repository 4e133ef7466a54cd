"""What a pod's spec and annotations ask of cards."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from maar.api import cards as api
from maar.api import keys
from maar.api.kinds import object_key
from maar.api.quantity import Amounts
from maar.api.views import Container, PodView
from maar.pods.requests import container_requests
from maar.scheduler.devices.cards.cards import Plugin

RESOURCES = {
    Plugin.VGPU: frozenset(api.VGPU_RESOURCES),
    Plugin.GPU_SHARE: frozenset((api.GPU_NUMBER, api.GPU_MEMORY)),
}


Rules = Sequence[Mapping[str, str]]
"""`deviceshare.GPUExclusiveRules`: two pods with all the labels of one rule share no card."""


class Ask(NamedTuple):
    """So many cards, and so much of each."""

    number: int = 0
    memory_mib: int = 0
    percentage: int = 0
    """Of the card's memory, in place of `memory_mib`."""
    cores: int = 0

    def memory_of(self, card_mib: int) -> int:
        return card_mib * self.percentage // 100 if self.percentage else self.memory_mib


class Filter(NamedTuple):
    types: tuple[str, ...] = ()
    no_types: tuple[str, ...] = ()
    uuids: tuple[str, ...] = ()
    no_uuids: tuple[str, ...] = ()
    mode: str = ""

    def accepts(self, card: api.RegisteredCard) -> bool:
        type = card.type.upper()
        if self.types:
            is_of_type = any(each in type for each in self.types)
        else:
            is_of_type = not any(each in type for each in self.no_types)
        is_listed = card.uuid in (self.uuids or (card.uuid,)) and card.uuid not in self.no_uuids
        return is_of_type and is_listed and self.mode in ("", card.mode)


class Asks(NamedTuple):
    plugin: Plugin
    by_container: tuple[Ask, ...]
    """gpu-share has one for the whole pod."""
    filter: Filter = Filter()
    spread: tuple[str, ...] = ()
    """Its sets of pods that are to have one member on a card: its group, and exclusive rules."""
    fault: str = ""

    def charge(self, memory_mib: int, cores: int) -> Amounts:
        """For one card."""
        if self.plugin is Plugin.GPU_SHARE:
            return {api.GPU_NUMBER: 1} if cores else {api.GPU_MEMORY: memory_mib}
        charge = {api.VGPU_NUMBER: 1, api.VGPU_MEMORY: memory_mib, api.VGPU_CORES: cores}
        return {name: amount for name, amount in charge.items() if amount}


def asks_of(view: PodView, requests: Amounts, rules: Rules) -> Asks | None:
    """`requests` are the pod's."""
    plugins = [each for each, names in RESOURCES.items() if not names.isdisjoint(requests)]
    if not plugins:
        return None
    asks = _of_vgpu(view, rules) if plugins[0] is Plugin.VGPU else _of_gpu_share(requests)
    if len(plugins) > 1:
        return asks._replace(fault="it asks for both vGPU and gpu-share resources; keep one kind")
    names = RESOURCES[plugins[0]]
    if any(names & container_requests(each).keys() for each in view.spec.init_containers):
        return asks._replace(
            fault="the device plugin gives no card to an init container; move the limit"
        )
    return asks


def _of_vgpu(view: PodView, rules: Rules) -> Asks:
    asks, annotations = tuple(map(_ask, view.spec.containers)), view.metadata.annotations
    cards = Filter(
        _listed(annotations.get(api.USE_TYPE, "").upper()),
        _listed(annotations.get(api.NO_USE_TYPE, "").upper()),
        _listed(annotations.get(api.USE_UUID, "")),
        _listed(annotations.get(api.NO_USE_UUID, "")),
        annotations.get(api.MODE, "").strip(),
    )
    fault = ""
    if any(each.cores > api.ALL_CORES or each.percentage > 100 for each in asks):
        fault = (
            f"{api.VGPU_CORES} or {api.VGPU_MEMORY_PERCENTAGE} is above 100; it is for each card"
        )
    elif cards.mode not in ("", api.HAMI_CORE):
        fault = f"the annotation {api.MODE} names an unsupported mode; set it to {api.HAMI_CORE}"
    return Asks(Plugin.VGPU, asks, cards, tuple(_spread(view, rules)), fault)


def _ask(container: Container) -> Ask:
    number, memory, percentage, cores = (
        container_requests(container).get(name, 0) for name in api.VGPU_RESOURCES
    )
    if not (number or memory or percentage or cores):
        return Ask()
    return Ask(number or 1, memory, percentage or (0 if memory else 100), cores)


def _of_gpu_share(requests: Amounts) -> Asks:
    number, memory = requests.get(api.GPU_NUMBER, 0), requests.get(api.GPU_MEMORY, 0)
    ask = Ask(number, percentage=100, cores=api.ALL_CORES) if number else Ask(1, memory)
    fault = f"it asks for both {api.GPU_NUMBER} and {api.GPU_MEMORY}; keep one"
    return Asks(Plugin.GPU_SHARE, (ask,), fault=fault if number and memory else "")


def _spread(view: PodView, rules: Rules) -> Iterator[str]:
    metadata = view.metadata
    if metadata.annotations.get(api.GROUP_POLICY) == "spread":
        yield object_key(metadata.namespace, metadata.annotations.get(keys.GROUP_NAME, ""))
    for position, rule in enumerate(rules):
        if rule and rule.items() <= metadata.labels.items():
            yield f"rule {position}"


def _listed(text: str) -> tuple[str, ...]:
    return tuple(filter(None, map(str.strip, text.split(","))))
