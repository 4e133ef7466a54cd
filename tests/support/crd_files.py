"""The generated files in crds/. `make crds` runs this module to rewrite them."""

from maar.api.crds import as_yaml, definitions
from tests.support.paths import ROOT

FOLDER = ROOT / "crds"
_HEADER = "# Generated from crds/maar/api by `make crds`. Do not edit.\n"


def generated_files():
    return {f"{crd['metadata']['name']}.yaml": _HEADER + as_yaml(crd) for crd in definitions()}


if __name__ == "__main__":
    for name, text in generated_files().items():
        (FOLDER / name).write_text(text)
