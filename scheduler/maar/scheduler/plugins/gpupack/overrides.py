"""The scores for CPU and memory that give way to the waste of GPUs, which weighs those too."""

from maar.api.policy import PluginOption
from maar.config.arguments import BinpackArguments, NodeOrderArguments
from maar.scheduler.plugins.binpack import Binpack
from maar.scheduler.plugins.nodeorder.load import Balance, Fullness

_WEIGHTS: dict[type, tuple[str, ...]] = {
    Balance: ("balanced",),
    Fullness: ("least_requested", "most_requested"),
    Binpack: ("weight", "weights"),
}


def gives_way(option: PluginOption, plugin: object) -> bool:
    """Only at its default weights: others are somebody's choice."""
    if not (isinstance(plugin, Balance | Fullness | Binpack) and option.is_on("enableNodeOrder")):
        return False
    model = BinpackArguments if isinstance(plugin, Binpack) else NodeOrderArguments
    given, default = (model.model_validate(each) for each in (option.arguments or {}, {}))
    return all(getattr(given, name) == getattr(default, name) for name in _WEIGHTS[type(plugin)])
