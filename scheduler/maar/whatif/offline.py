"""The settings that need more than the core: what becomes of them away from the scheduler."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from maar.api.kinds import Object
from maar.api.policy import Policy
from maar.api.user_plugins import PREFIX
from maar.scheduler.core import Core
from maar.scheduler.plugin_loader import PluginLoader
from maar.whatif.snapshot import policy_of

_NEED_LOAD = ("usage", "rescheduling")


def left_out(settings: Object) -> Iterator[str]:
    """A sentence about each setting that has no effect offline."""
    policy = policy_of(settings)
    names = [each["name"] for tier in settings.get("tiers") or () for each in _plugins(tier)]
    if policy.extenders:
        yield "Extenders are not asked, and so refuse no node."
    for name in names:
        if name in _NEED_LOAD:
            yield f"The plugin {name} has no measured load to act on."
    if policy.node_groups or policy.autoscaler.provisioning_class:
        yield "No autoscaler runs, so no node group grows."


def load_plugins(core: Core, policy: Policy, directory: Path | None) -> list[str]:
    """Gives the core the users' plugins that are here. Returns a sentence about each other one."""
    loader = PluginLoader(directory)
    with loader.forgiving():
        core.configure(policy, loader.load(policy))
    return [f"The {fault.message} (see --plugins-dir)." for fault in loader.faults]


def without_credentials(settings: Object) -> Object:
    """Less the parts that may hold a secret. Nothing offline reads them."""
    kept = dict(settings)
    if isinstance(extenders := settings.get("extenders"), list):
        kept["extenders"] = [_without(each, "tlsConfig") for each in extenders]
    return kept


def without_own_arguments(settings: Object) -> Object:
    """Users' plugins take any arguments, and the usage plugins' name a server."""

    def bare(plugin: Object) -> Object:
        is_outside = plugin["name"].startswith(PREFIX) or plugin["name"] in _NEED_LOAD
        return _without(plugin, "arguments") if is_outside else plugin

    tiers = [{"plugins": list(map(bare, _plugins(tier)))} for tier in settings.get("tiers") or ()]
    return settings | {"tiers": tiers} if tiers else settings


def _plugins(tier: Object) -> list[Object]:
    return tier.get("plugins") or []


def _without(value: Any, key: str) -> Any:
    return {k: v for k, v in value.items() if k != key} if isinstance(value, dict) else value
