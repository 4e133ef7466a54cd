"""What a sample says that Maar's source never reads. A cluster shows no sign of that."""

import ast
from functools import cache

from pydantic.alias_generators import to_snake

from maar.api.crds import RESOURCES, schema_of
from tests.support.paths import ROOT

_ACTING = ("common", "operator", "scheduler")
"""Not the webhook or the tools, which may read a key only in order to warn of it."""

_ONLY_SHOWN = {"volcano.sh/job-type"}
"""Volcano acts on none of these either. `vcctl` prints them."""


def unread_in(body):
    """Its `volcano.sh/` keys, and the fields of its spec if it is of one of Volcano's kinds."""
    texts, attributes = _read_by_maar()
    found = {key for key in volcano_keys(body) if key not in texts} - _ONLY_SHOWN
    for resource in RESOURCES:
        if (resource.KIND.api_version, resource.KIND.name) == (body["apiVersion"], body["kind"]):
            fields = _fields(body.get("spec"), schema_of(resource)["properties"].get("spec", {}))
            found |= {name for name in fields if to_snake(name) not in attributes}
    return sorted(found)


def volcano_keys(value):
    """Labels, annotations and resources, at any depth."""
    if isinstance(value, dict):
        yield from (key for key in value if "volcano.sh/" in str(key))
        value = list(value.values())
    for each in value if isinstance(value, list) else ():
        yield from volcano_keys(each)


def _fields(value, schema):
    for each in value if isinstance(value, list) else ():
        yield from _fields(each, schema.get("items", {}))
    for name in value.keys() & schema.get("properties", {}) if isinstance(value, dict) else ():
        yield name
        yield from _fields(value[name], schema["properties"][name])


@cache
def _read_by_maar():
    """The strings that acting code holds or names through a constant, and its attributes."""
    acting = [node for folder in _ACTING for node in _nodes(folder)]
    declaring = list(_nodes("crds"))
    attributes = {node.attr for node in acting + declaring if isinstance(node, ast.Attribute)}
    names = attributes | {
        node.id
        for node in acting + declaring
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load)
    }
    texts = {node.value for node in acting if isinstance(node, ast.Constant)}
    for node in declaring:
        match node:
            case ast.Assign([ast.Name(name)], ast.Constant(text)) if name in names:
                texts.add(text)
    return texts, attributes


def _nodes(folder):
    for file in (ROOT / folder / "maar").rglob("*.py"):
        yield from ast.walk(ast.parse(file.read_text()))
