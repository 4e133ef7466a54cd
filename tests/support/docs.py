"""The examples in the docs, for the tests that run them."""

import re

from tests.support.paths import ROOT


def yaml_example(page, *, containing):
    """The text of the page's one block of YAML that has these words."""
    blocks = re.findall(r"```yaml\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)
    (block,) = (each for each in blocks if containing in each)
    return block
