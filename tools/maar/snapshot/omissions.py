"""The parts of the real scheduler that an answer was worked out without."""

import inspect
from collections.abc import Iterable, Iterator, Mapping

from msgspec import Struct, to_builtins

from maar.api import kinds
from maar.api.kinds import Object
from maar.config.extender import extenders_of
from maar.config.user_plugins import PREFIX
from maar.plugin import Plugin
from maar.scheduler.plugins.python.hosted import Hosted
from maar.snapshot.snapshot import Snapshot, is_known_plugin

MOVING_ACTION = "shuffle"
MOVING_PLUGIN = "rescheduling"
IF_NO_DIFFERENCE = "if what is left out makes no difference"

_WARNING = "This answer may be wrong. It leaves out parts of the real scheduler"
_ASYNC_HOOKS = [name for name, each in vars(Plugin).items() if inspect.iscoroutinefunction(each)]


class Omission(Struct, frozen=True):
    part: str
    why: str


SETTINGS = Omission(
    "the settings in effect", "no SchedulerConfig shows them, so the defaults stand in"
)
GROUP_SIZES = Omission(
    "the node groups' maximum sizes", "you may not read the autoscaler's status ConfigMap"
)
ANNOTATIONS = Omission(
    "annotations that Python plugins may read", "a snapshot keeps only those that Maar reads"
)
AUTOSCALER = Omission("the autoscaler", "none runs, so no node group grows")


def of_cluster(snapshot: Snapshot) -> Iterator[Omission]:
    """What could not be read from a live cluster. Any other kind is read whole, or is an error."""
    if not snapshot.settings:
        yield SETTINGS
    groups = snapshot.config_status.get("nodeGroups") or ()
    is_autoscaled = any(group.get("autoscalerNames") for group in groups)
    if is_autoscaled and kinds.CONFIG_MAP not in snapshot.objects:
        yield GROUP_SIZES


def of_settings(
    snapshot: Snapshot, hosted: Mapping[str, Hosted], *, unloaded: Mapping[str, str]
) -> Iterator[Omission]:
    """`hosted` has the users' plugins that run, and `unloaded` says why others do not."""
    policy = snapshot.policy
    for name in (each.name for tier in policy.tiers for each in tier.plugins):
        part = f'the plugin "{name}"'
        if name in hosted:
            if hooks := ", ".join(filter(hosted[name].has, _ASYNC_HOOKS)):
                yield Omission(f"{hooks} of {part}", "async hooks run only in the scheduler")
        elif name.startswith(PREFIX):
            yield Omission(part, unloaded.get(name, "this command runs no Python plugin"))
        elif name == "usage":
            yield Omission(part, "only the scheduler has the measured load")
        elif not is_known_plugin(name):
            yield Omission(part, "this version of maar does not have it")
    if any(each.verbs for each in extenders_of(policy)):
        yield Omission("the extenders", "they are not asked, so they refuse and prefer no node")
    names = {each.name for tier in policy.tiers for each in tier.plugins}
    # Revocable zones are cleared here too.
    if MOVING_ACTION in policy.action_names and (MOVING_PLUGIN in names or "tdm" not in names):
        yield Omission(f'the action "{MOVING_ACTION}"', "no pod is moved")


def heading(left_out: Iterable[Omission], *, warning: str = _WARNING) -> Object:
    """The first keys of an answer in JSON. An answer that leaves nothing out has neither."""
    listed = to_builtins(list(dict.fromkeys(left_out)))
    return {"warning": warning, "leftOut": listed} if listed else {}


def heading_lines(answer: Object) -> list[str]:
    """The first lines of the text, for an answer that begins with a `heading`."""
    rows = [f"  {each['part']}: {each['why']}" for each in answer.get("leftOut", ())]
    return [f"{answer['warning']}:", *rows, ""] if rows else []
