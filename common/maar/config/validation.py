"""What is wrong with a SchedulerConfig or a scheduler configuration file."""

import re
from collections.abc import Collection, Iterator
from itertools import islice
from typing import Any, get_args

import msgspec
from pydantic import BaseModel, ValidationError

from maar.api.autoscaling import autoscaling_faults
from maar.api.extenders import extenders_faults
from maar.api.field_errors import FieldError, field_errors_of, suggestion
from maar.api.kinds import Object
from maar.api.model import unknown_keys
from maar.api.policy import (
    SWITCHES_OFF,
    SWITCHES_ON,
    ActionOption,
    PluginOption,
    Tier,
    split_actions,
)
from maar.api.schedulerconfig import CONFIG_NAME, SchedulerConfigSpec
from maar.api.times import parse_time
from maar.api.unchecked import MAX_NESTING, is_too_deep
from maar.config.argument_types import Arguments
from maar.config.arguments import ACTIONS, PLUGINS
from maar.config.extender import EXTENDER_PLUGIN, UNSUPPORTED_VERBS
from maar.config.usage import MetricsSource
from maar.config.user_plugins import NAME, PREFIX, UserArguments
from maar.topology.labels import label_faults

# Status repeats the settings several times, and must still fit in one object.
LARGEST_SETTINGS_BYTES = 64 * 1024
MOST_FAULTS = 20

_SWITCHES = (*SWITCHES_ON, *SWITCHES_OFF)
_TIMESTAMP = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:\d\d)")


def config_faults(body: Object) -> list[FieldError]:
    """The faults of a whole SchedulerConfig. One without any can be applied."""
    faults = []
    metadata = body.get("metadata")
    if not isinstance(metadata, dict) or metadata.get("name") != CONFIG_NAME:
        faults.append(
            FieldError(
                "metadata.name", f'Maar reads only the SchedulerConfig named "{CONFIG_NAME}"'
            )
        )
    spec = body.get("spec")
    return faults + spec_faults({} if spec is None else spec, under="spec")


def spec_faults(given: object, *, under: str = "") -> list[FieldError]:
    """`given` is decoded JSON, and `under` its path."""
    if is_too_deep(given):
        return [FieldError(under, f"the settings are nested over {MAX_NESTING} levels deep")]
    if len(msgspec.json.encode(given)) > LARGEST_SETTINGS_BYTES:
        return [FieldError(under, f"the settings exceed {LARGEST_SETTINGS_BYTES // 1024} KiB")]
    try:
        spec = SchedulerConfigSpec.model_validate(given, strict=True, by_name=False)
    except ValidationError as error:
        return _explained(error, SchedulerConfigSpec, under)
    found = islice(_meaning_faults(spec, under), MOST_FAULTS)
    return [FieldError(fault.path.removeprefix("."), fault.message) for fault in found]


def _meaning_faults(spec: SchedulerConfigSpec, path: str) -> Iterator[FieldError]:
    yield from unknown_keys(spec, path)
    if spec.temporary_verbosity and not _is_timestamp(spec.temporary_verbosity.until):
        why = "write a time with its zone, like 2030-01-31T18:00:00Z"
        yield FieldError(f"{path}.temporaryVerbosity.until", why)
    if spec.actions is not None:
        yield from _actions_faults(spec.actions, f"{path}.actions")
    yield from _tiers_faults(spec.tiers or [], f"{path}.tiers")
    yield from _configurations_faults(spec.configurations or [], f"{path}.configurations")
    yield from _arguments_faults(MetricsSource, spec.metrics or {}, f"{path}.metrics")
    yield from autoscaling_faults(spec.node_groups or [], spec.autoscaler, path)
    yield from label_faults(f"{path}.topologyLabels", spec.topology_labels or [])
    yield from extenders_faults(spec.extenders or [], f"{path}.extenders")


def _is_timestamp(text: str) -> bool:
    try:
        parse_time(text)
    except ValueError:
        return False
    return bool(_TIMESTAMP.fullmatch(text))


def _actions_faults(actions: str, path: str) -> Iterator[FieldError]:
    if not (names := split_actions(actions)):
        yield FieldError(path, 'names no action; write it like "enqueue, allocate, backfill"')
    for name in names:
        if len(name.split()) > 1:
            yield FieldError(path, f"{_quoted(name)} is not one action; separate them with commas")
        elif name not in ACTIONS:
            yield _unknown(path, "action", name, ACTIONS)


def _tiers_faults(tiers: list[Tier], path: str) -> Iterator[FieldError]:
    seen: set[str] = set()
    for tier_index, tier in enumerate(tiers):
        for index, plugin in enumerate(tier.plugins):
            here = f"{path}[{tier_index}].plugins[{index}]"
            if plugin.name in seen:
                yield FieldError(
                    f"{here}.name", f"{_quoted(plugin.name)} is listed twice; keep one"
                )
            seen.add(plugin.name)
            yield from _plugin_faults(plugin, here)
    if {"proportion", "capacity"} <= seen:
        yield FieldError(path, "proportion and capacity each decide the queues' shares; keep one")
    drf = (each for tier in tiers for each in tier.plugins if each.name == "drf")
    if any(each.is_on("enableHierarchy") for each in drf):
        for rival in sorted({"proportion", "capacity"} & seen):
            why = f"drf with enableHierarchy and {rival} each decide the queues' shares; keep one"
            yield FieldError(path, why)


def _plugin_faults(plugin: PluginOption, path: str) -> Iterator[FieldError]:
    model = UserArguments if NAME.fullmatch(plugin.name) else PLUGINS.get(plugin.name)
    if model is None:
        yield FieldError(f"{path}.name", _why_no_plugin(plugin.name))
        return
    for key, value in (plugin.model_extra or {}).items():
        if key in _keys_of(model):
            yield FieldError(f"{path}.{key}", 'is an argument; indent it under "arguments"')
        elif key not in _SWITCHES:
            yield _unknown(f"{path}.{key}", "switch", key, (*_SWITCHES, "arguments"))
        elif not isinstance(value, bool):
            yield FieldError(f"{path}.{key}", "write true or false, without quotes")
    arguments = dict(plugin.arguments or {})
    for key, advice in UNSUPPORTED_VERBS.items() if plugin.name == EXTENDER_PLUGIN else ():
        if key in arguments:
            del arguments[key]
            yield FieldError(f"{path}.arguments.{key}", f"is unsupported: {advice}; remove it")
    yield from _arguments_faults(model, arguments, f"{path}.arguments")


def _configurations_faults(options: list[ActionOption], path: str) -> Iterator[FieldError]:
    seen: set[str] = set()
    for index, option in enumerate(options):
        here = f"{path}[{index}]"
        if option.name in seen:
            yield FieldError(f"{here}.name", f"{_quoted(option.name)} is listed twice; keep one")
        seen.add(option.name)
        if model := ACTIONS.get(option.name):
            yield from _arguments_faults(model, option.arguments or {}, f"{here}.arguments")
        else:
            yield _unknown(f"{here}.name", "action", option.name, ACTIONS)


def _arguments_faults(model: type[Arguments], given: Object, path: str) -> Iterator[FieldError]:
    try:
        parsed = model.model_validate(given).model_dump(by_alias=True)
    except ValidationError as error:
        yield from _explained(error, model, path)
        return
    # pydantic would read `true` as the number 1.
    for key, value in given.items():
        if isinstance(value, bool) and not isinstance(parsed.get(key), bool):
            yield FieldError(f"{path}.{key}", "Input should be a number, not true or false")


def _explained(error: ValidationError, model: type[BaseModel], path: str) -> list[FieldError]:
    """pydantic's complaints, in the terms of a YAML file."""
    faults = []
    for fault, problem in zip(field_errors_of(error, under=path), error.errors(), strict=True):
        # An alias like `prefix.<name>` stands for a family of keys.
        where = fault.path.replace(".<name>", "")
        if problem["type"] == "extra_forbidden":
            known = _keys_of(model, nested=len(problem["loc"]) > 1)
            faults.append(_unknown(where, "argument", str(problem["loc"][-1]), known))
        elif problem["input"] is None:
            faults.append(FieldError(where, "has no value; give it one, or remove it"))
        elif problem["type"] in ("model_type", "dict_type"):
            faults.append(FieldError(where, "should be a mapping, written as `key: value` lines"))
        elif problem["loc"] == ("actions",):
            faults.append(
                FieldError(where, 'should be one string, like "enqueue, allocate, backfill"')
            )
        else:
            faults.append(FieldError(where, fault.message))
    return faults[:MOST_FAULTS]


def _why_no_plugin(name: str) -> str:
    own = f"a plugin of your own is named {PREFIX}NAME"
    return f"unknown plugin {_quoted(name)} ({own}); {suggestion(name, PLUGINS)}"


def _unknown(path: str, noun: str, name: str, known: Collection[str]) -> FieldError:
    return FieldError(path[:200], f"unknown {noun} {_quoted(name)}; {suggestion(name, known)}")


def _keys_of(model: type[BaseModel], *, nested: bool = False) -> list[str]:
    """The model's own keys, or those of the models inside it."""
    fields = model.model_fields
    if nested:
        inner = (each for field in fields.values() for each in _models_in(field.annotation))
        return [key for each in inner for key in _keys_of(each) + _keys_of(each, nested=True)]
    return [field.alias or name for name, field in fields.items()]


def _models_in(annotation: Any) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in get_args(annotation):
        yield from _models_in(argument)


def _quoted(name: str) -> str:
    return msgspec.json.encode(name[:100]).decode()
