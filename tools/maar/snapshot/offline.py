"""The settings that need more than the core: what becomes of them away from the scheduler."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from maar.api import kinds
from maar.api.kinds import Object
from maar.api.policy import PluginOption, Tier
from maar.config.user_plugins import PREFIX
from maar.scheduler.framework.interfaces import HookError
from maar.scheduler.plugin_loader import PluginLoader
from maar.scheduler.scheduler import Scheduler
from maar.snapshot.omissions import AUTOSCALER, MOVING_PLUGIN, Omission, of_settings
from maar.snapshot.snapshot import Snapshot, with_known_plugins


def configure(
    scheduler: Scheduler,
    snapshot: Snapshot,
    plugins_dir: Path | None,
    *,
    on_failure: Callable[[HookError], None],
) -> list[Omission]:
    """With the users' plugins that are here. `on_failure` gets their errors that stop no gang."""
    policy = with_known_plugins(snapshot.policy)
    tiers = [Tier(plugins=list(map(_without_moves, tier.plugins))) for tier in policy.tiers]
    loader = PluginLoader(plugins_dir)
    with loader.forgiving():
        hosted = loader.load(policy)
    for each in hosted.values():
        each.report = on_failure
    scheduler.configure(policy.model_copy(update={"tiers": tiers}), hosted)
    names = (each.name for tier in policy.tiers for each in tier.plugins)
    missing = (name for name in names if name.startswith(PREFIX) and name not in hosted)
    unloaded = {
        name: f"{fault.message} (see --plugins-dir)"
        for name, fault in zip(missing, loader.faults, strict=True)
    }
    left_out = list(of_settings(snapshot, hosted, unloaded=unloaded))
    if policy.node_groups or policy.autoscaler.provisioning_class or snapshot.of(kinds.CONFIG_MAP):
        left_out.append(AUTOSCALER)
    return left_out


def _without_moves(option: PluginOption) -> PluginOption:
    is_moving = option.name == MOVING_PLUGIN
    return option.model_copy(update={"enabledVictim": False}) if is_moving else option


def without_credentials(settings: Object) -> Object:
    """Less the parts that may hold a secret. Nothing offline reads them."""
    kept = dict(settings)
    if isinstance(extenders := settings.get("extenders"), list):
        kept["extenders"] = [_without(each, "tlsConfig") for each in extenders]
    return kept


def without_own_arguments(settings: Object) -> Object:
    """Users' plugins take any arguments, a token among them."""

    def bare(plugin: Object) -> Object:
        return _without(plugin, "arguments") if plugin["name"].startswith(PREFIX) else plugin

    tiers = [
        {"plugins": [bare(plugin) for plugin in tier.get("plugins") or ()]}
        for tier in settings.get("tiers") or ()
    ]
    return settings | {"tiers": tiers} if tiers else settings


def own_arguments(settings: Object) -> list[Omission]:
    """What `without_own_arguments` takes away."""
    plugins = (each for tier in settings.get("tiers") or () for each in tier.get("plugins") or ())
    return [
        Omission(
            f'the arguments of the plugin "{each["name"]}"',
            "a snapshot does not keep them; give the settings with --config",
        )
        for each in plugins
        if each["name"].startswith(PREFIX) and each.get("arguments")
    ]


def _without(value: Any, key: str) -> Any:
    return {k: v for k, v in value.items() if k != key} if isinstance(value, dict) else value
