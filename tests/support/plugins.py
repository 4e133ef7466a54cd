"""Plugins for tests, written as the body of a class."""

from textwrap import dedent, indent

_HEAD = """\
import asyncio
from dataclasses import dataclass
from pathlib import Path
import numpy as np
from maar.plugin import Plugin, Reject, Wait

class Mine(Plugin):
"""


def source(body):
    return _HEAD + indent(dedent(body), "    ")
