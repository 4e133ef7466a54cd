"""The generated files in crds/. `make crds` runs this module to rewrite them."""

import gzip
import sys
from pathlib import Path

import yaml

from maar.api import kinds
from maar.api.crds import as_yaml, definitions, revision_of
from tests.support.paths import ROOT

FOLDER = ROOT / "crds"
_HEADER = "# Generated from crds/maar/api by `make crds`. Do not edit.\n"


def generated_files():
    return {f"{crd['metadata']['name']}.yaml": _HEADER + as_yaml(crd) for crd in definitions()}


def volcano_crds(upstream):
    """The files of those that Maar has too."""
    more = upstream / "volcano-more" / "crds"
    others = [*more.glob("nodeinfo*"), *more.glob("topology*")]
    return [*sorted((upstream / "volcano" / "crds").iterdir()), *others]


def volcano_workflow_crds(upstream):
    """The definitions themselves, as their files are compressed."""
    folder = upstream / "volcano-more" / "crds"
    files = (next(folder.glob(f"{kind.group}_{kind.plural}.*")) for kind in kinds.WORKFLOWS)
    return [yaml.load(gzip.decompress(each.read_bytes()), yaml.CSafeLoader) for each in files]


def write_files(folder):
    files = {folder / name: text for name, text in generated_files().items()}
    for path in filter(Path.exists, files):
        old, new = yaml.safe_load(path.read_text()), yaml.safe_load(files[path])
        if old != new and revision_of(new) <= revision_of(old):
            sys.exit(f"{path.name} has changed: raise REVISION in crds/maar/api/crds.py")
    for path, text in files.items():
        path.write_text(text)


if __name__ == "__main__":
    write_files(FOLDER)
