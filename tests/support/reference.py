"""Writes the manual's generated reference from the code. `make reference` runs it.

A description comes from the code: help text, a field's description, a key's docstring, or the
comment above a chart value. docs/reference/descriptions.yaml supplies or replaces the rest.
"""

import ast
import importlib
import json
import pkgutil
import re
from itertools import pairwise
from typing import get_args

import typer
import yaml

from maar.api.crds import schema_of
from maar.api.schedulerconfig import SchedulerConfig
from maar.api.times import format_duration
from maar.cli.main import app
from maar.config.argument_types import Seconds
from maar.config.arguments import ACTIONS, PLUGINS
from maar.kube.metrics import Family
from maar.scheduler import metrics as scheduler_metrics
from tests.support.paths import ROOT

FOLDER = ROOT / "docs/reference"
DESCRIPTIONS = yaml.safe_load((FOLDER / "descriptions.yaml").read_text("utf-8"))
START = "<!-- `make reference` writes what follows from the code. -->\n"
END = "<!-- End of the generated part. -->\n"

_SOURCES = ("crds", "common", "operator", "webhooks", "scheduler", "tools")
_KEY = re.compile(
    r'^\w+ = "((?:maar\.dev|[a-z.]*(?:volcano\.sh|k8s\.io)|nvidia\.com)/[\w-]+)"$', re.MULTILINE
)
_PLAIN_TYPE = r" <list\[str]>| range(?=>)"
_CLUSTER_FLAGS = {"--kubeconfig", "--context", "--namespace"}


class UndescribedError(Exception):
    pass


def described(section, found):
    """`found` has each name's description in the code, which may be empty."""
    given = DESCRIPTIONS[section]
    texts = {name: given.get(name, text) for name, text in found.items()}
    missing = [name for name, text in texts.items() if not text]
    unknown = [name for name in given if name not in found]
    if missing or unknown:
        raise UndescribedError(
            f"{section}: describe {missing}, in the code or in docs/reference/descriptions.yaml,"
            f" and remove {unknown} from that file"
        )
    return texts


def _table(header, rows):
    def cell(text):
        parts = " ".join(text.split()).replace("|", r"\|").split("`")
        parts[::2] = (each.replace("<", "&lt;").replace("*", r"\*") for each in parts[::2])
        return "`".join(parts)

    lines = ["| " + " | ".join(map(cell, row)) + " |" for row in (header, *rows)]
    lines.insert(1, "|---" * len(header) + "|")
    return "\n".join(lines) + "\n"


def _code(*names):
    return ", ".join(f"`{each}`" for each in names)


def _value(value):
    return _code(value if value and isinstance(value, str) else json.dumps(value, default=str))


def commands():
    def walk(command, path):
        if hasattr(command, "commands"):
            for name, each in command.commands.items():
                if not each.hidden:
                    yield from walk(each, f"{path} {name}")
            return
        context = command.context_class(command, info_name=path)
        usage = " ".join([path, *command.collect_usage_pieces(context)])
        about = re.sub(r"(?m)^ +|\x08\n", "", command.help or "").strip()
        yield f"## {path}\n\n```text\n{usage}\n```\n\n{about}\n"
        common = [name for each in command.params for name in each.opts if name in _CLUSTER_FLAGS]
        own = (each for each in command.params if not _CLUSTER_FLAGS.intersection(each.opts))
        records = filter(None, (each.get_help_record(context) for each in own))
        if rows := [(_code(re.sub(_PLAIN_TYPE, "", name)), text) for name, text in records]:
            yield _table(("Argument or flag", "Meaning"), rows)
        if common:
            yield f"It also takes {_code(*common)}.\n"

    return "\n".join(walk(typer.main.get_command(app), "maar"))


def settings():
    def fields(schema, prefix):
        for name, field in schema.get("properties", {}).items():
            kind = _code(*field["enum"]) if "enum" in field else field.get("type", "any")
            if "minimum" in field and "maximum" in field:
                kind += f", {field['minimum']:.0f} to {field['maximum']:.0f}"
            yield prefix + name, (kind, field.get("description"))
            path = f"{prefix}{name}[]." if "items" in field else f"{prefix}{name}."
            yield from fields(field.get("items", field), path)

    spec = dict(fields(schema_of(SchedulerConfig)["properties"]["spec"], ""))
    texts = described("settings", {name: text for name, (_, text) in spec.items()})
    rows = ((_code(name), kind, texts[name]) for name, (kind, _) in spec.items())
    parts = ["## The spec\n", _table(("Field", "Type", "Meaning"), rows)]
    for section, models in ("actions", ACTIONS), ("plugins", PLUGINS):
        texts = described(section, dict.fromkeys(models))
        rows = ((_code(name), texts[name], _defaults(model)) for name, model in models.items())
        header = "Name", "What it does", "Arguments, with the defaults of numbers and switches"
        parts += f"## {section.title()}\n", _table(header, rows)
    own = dict(_arguments(ACTIONS["allocate"]))
    texts = described("allocate", dict.fromkeys(own))
    rows = ((_code(name), _value(default), texts[name]) for name, default in own.items())
    parts += "## Arguments of allocate\n", _table(("Argument", "Default", "Meaning"), rows)
    return "\n".join(parts)


def _arguments(model):
    for name, field in model.model_fields.items():
        default = field.get_default(call_default_factory=True)
        if get_args(Seconds)[1] in field.metadata and default is not None:
            default = format_duration(default)
        elif not isinstance(default, int | float):
            default = None
        yield field.alias or name, default


def _defaults(model):
    return ", ".join(
        _code(name) + ("" if default is None else f" ({_value(default)})")
        for name, default in _arguments(model)
    )


def keys_in(source):
    """Each key that a module names, with the comment over its group and its docstring."""
    lines = source.splitlines()
    for node, after in pairwise([*ast.parse(source).body, None]):
        if key := _KEY.match(lines[node.lineno - 1]):
            groups = (each[2:-1] for each in lines[: node.lineno] if re.match("# (On|For) ", each))
            text = after.value.value if isinstance(after, ast.Expr) else None
            yield key[1], ["Others", *groups][-1], text


def annotations():
    files = [each for folder in _SOURCES for each in sorted((ROOT / folder).rglob("*.py"))]
    groups, found = {}, {}
    for file in sorted(files, key=lambda each: each != ROOT / "crds/maar/api/keys.py"):
        source = file.read_text("utf-8")
        if not _KEY.search(source):
            continue
        for key, group, text in keys_in(source):
            is_own = "maar.dev/" in key or "volcano.sh/" in key or group != "Others"
            if is_own and key not in found and key not in DESCRIPTIONS["resourceNames"]:
                groups.setdefault(group, []).append(key)
                found[key] = text
    texts = described("annotations", found)
    return "\n".join(
        f"## {group}\n\n"
        + _table(("Key", "Meaning"), ((_code(k), texts[k]) for k in groups[group]))
        for group in sorted(groups, key=lambda each: each == "Others")
    )


def values_in(source):
    """Each value's name, its default, and the comment above it. A section has no default."""
    lines = source.splitlines()

    def walk(node, values, prefix):
        for key, child in node.value:
            above = "\n".join(each.strip() for each in lines[: key.start_mark.line]) + "\n"
            comment = re.search(r"(?m)(^#.*\n)*\Z", above)[0].replace("# ", "")
            name, value = prefix + key.value, values[key.value]
            if isinstance(child, yaml.MappingNode) and not child.flow_style:
                if comment:
                    yield name, "", comment
                yield from walk(child, value, f"{name}.")
            else:
                yield name, _value(value), comment

    return walk(yaml.compose(source), yaml.safe_load(source), "")


def chart_values():
    values = list(values_in((ROOT / "charts/maar/values.yaml").read_text("utf-8")))
    texts = described("values", {name: comment for name, _, comment in values})
    rows = ((_code(name), default, texts[name]) for name, default, _ in values)
    return _table(("Value", "Default", "Meaning"), rows)


def metrics():
    def families(holder):
        for each in holder.values():
            if isinstance(each, Family):
                yield each
            elif isinstance(each, dict) and each is not __builtins__:
                yield from families(each)
            elif type(each).__module__.startswith(scheduler_metrics.__name__):
                yield from families(vars(each))

    inner = pkgutil.iter_modules(scheduler_metrics.__path__, f"{scheduler_metrics.__name__}.")
    modules = "maar.kube.metrics", "maar.operator.metrics", *(each.name for each in inner)
    found = {
        each.name: each
        for module in modules
        for each in families(vars(importlib.import_module(module)))
    }
    texts = described("metrics", {name: each.meaning for name, each in found.items()})
    return _table(
        ("Metric", "Labels", "Type", "Meaning"),
        (
            (_code(name), _code(*each.labels), each.kind, texts[name])
            for name, each in sorted(found.items())
        ),
    )


PAGES = {
    "cli.md": commands,
    "settings.md": settings,
    "annotations.md": annotations,
    "chart-values.md": chart_values,
    "metrics.md": metrics,
}


def fresh(name):
    """The page, with what is between its two markers written anew."""
    before, rest = (FOLDER / name).read_text("utf-8").split(START)
    return f"{before}{START}\n{PAGES[name]()}\n{END}{rest.split(END)[1]}"


if __name__ == "__main__":
    for page in PAGES:
        (FOLDER / page).write_text(fresh(page), "utf-8")
