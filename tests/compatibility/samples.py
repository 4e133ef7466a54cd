"""Finds the manifests and the scheduler configurations in a checkout of Volcano."""

import re
import textwrap
from dataclasses import dataclass
from pathlib import Path

import yaml

from maar.api import keys, kinds
from tests.support import objects

SETTINGS = "scheduler configuration"
UNREADABLE = "text that is not YAML"

_FENCED = re.compile(r"^[ \t]*```[^\n]*\n(.*?)^[ \t]*```", re.DOTALL | re.MULTILINE)
_HERE_DOCUMENT = re.compile(r"<<\s*EOF[^\n]*\n(.*?)^EOF", re.DOTALL | re.MULTILINE)
_ELISION = re.compile(r"^ *\.\.\. *$", re.MULTILINE)
_ARGO_VARIABLE = re.compile(r"\{\{[^}]*\}\}")


@dataclass(frozen=True)
class Sample:
    place: str
    """The file, and the line of a block in a page."""
    topic: Path
    """The page or the folder. Its other samples may be what this one needs."""
    kind: str
    body: dict

    @property
    def name(self):
        return self.body.get("metadata", {}).get("name", "")

    def __str__(self):
        return f"{self.place}: {self.kind} {self.name}".rstrip()


def samples_in(checkout):
    for file in sorted((checkout / "example").rglob("*.y*ml")):
        yield from _samples(str(file.relative_to(checkout)), file.parent, file.read_text())
    pages = [*(checkout / "example").rglob("*.md"), *(checkout / "docs/user-guide").rglob("*.md")]
    for page in sorted(pages):
        text = page.read_text()
        for block in _FENCED.finditer(text):
            line = text.count("\n", 0, block.start()) + 1
            content = textwrap.dedent(block[1])
            for each in _HERE_DOCUMENT.findall(content) or [content]:
                yield from _samples(f"{page.relative_to(checkout)}:{line}", page, each)


def _samples(place, topic, text):
    text = _ARGO_VARIABLE.sub("x", _ELISION.sub("", text))
    try:
        documents = list(yaml.load_all(text, yaml.CSafeLoader))
    except yaml.YAMLError:
        if re.search(r"^(kind|tiers):", text, re.MULTILINE):
            yield Sample(place, topic, UNREADABLE, {})
        return
    for document in documents:
        if not (body := _completed(document, topic)):
            continue
        if conf := (body.get("data") or {}).get("volcano-scheduler.conf"):
            yield from _samples(place, topic, conf)
            continue
        yield Sample(place, topic, body.get("kind", SETTINGS), body)
        if body.get("apiVersion", "").startswith("argoproj.io/"):
            for step in body["spec"]["templates"]:
                if manifest := step.get("resource", {}).get("manifest"):
                    yield from _samples(place, topic, manifest)


def _completed(document, topic):
    """A part of a manifest or of a configuration is put into the smallest whole one.

    None for any other block, such as a command's output or Helm's values.
    """
    match document:
        case {"kind": "Job", "spec": str()}:
            return _job({"metadata": document["metadata"]})
        case {"kind": str(), "apiVersion": str()} | {"tiers": _} | {"actions": _}:
            return document
        case [{"name": str(), "arguments": _}, *_]:
            return {"tiers": [{"plugins": document}]}
        case {"arguments": _}:
            plugin = topic.stem.removeprefix("how_to_use_").removesuffix("_plugin")
            return {"tiers": [{"plugins": [{"name": plugin.replace("_", "-")} | document]}]}
        case {"spec": dict(spec)} if "containers" not in spec:
            return _job(document)
        case {"metadata": dict(metadata)}:
            pod = document.get("spec") or objects.pod("part")["spec"]
            return _typed(kinds.POD, {"name": "part"} | metadata, pod)
        case dict() if document and all(str(key).startswith("volcano.sh/") for key in document):
            # A node's resources are written the same way.
            is_resource = any(key.startswith("volcano.sh/vgpu-") for key in document)
            return None if is_resource else _job({"metadata": {"annotations": document}})
    return None


def _job(part):
    spec = {"schedulerName": keys.SCHEDULER_NAME, "tasks": [objects.task()]} | part.get("spec", {})
    spec["tasks"] = [t | {"template": t["template"] or objects.template()} for t in spec["tasks"]]
    return _typed(kinds.JOB, {"name": "part"} | part.get("metadata", {}), spec)


def _typed(kind, metadata, spec):
    return {"apiVersion": kind.api_version, "kind": kind.name, "metadata": metadata, "spec": spec}
