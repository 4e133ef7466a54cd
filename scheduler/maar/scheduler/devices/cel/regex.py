"""The matches of a user's pattern, found by the library's RE2, which never backtracks."""

import math
import re
from itertools import count

from cel_expr_python import cel

PATTERN_FUNCTIONS = frozenset(["matches", "find", "findAll"])
MAX_COMPUTED_SIZE = 2000

_ENV = cel.NewEnv(
    config=cel.NewEnvConfigFromYaml("extensions: [{name: optional}, {name: regex}]"),
    variables=dict.fromkeys(["text", "pattern", "replacement"], cel.Type.STRING),
)
_REPLACE = _ENV.compile("regex.replace(text, pattern, replacement)")


def compiled_size(pattern: str) -> int:
    """About RE2's instructions, at most. The library compiles a pattern anew for each use."""
    repeats = [int(n) + 1 for n in re.findall(r"([0-9]{1,4}),?\}", pattern)]
    may_nest = "){" in pattern
    copies = math.prod(repeats) if may_nest else max(repeats, default=1)
    unicode_classes = pattern.lower().count(r"\p")
    return (len(pattern) + 1500 * unicode_classes) * min(copies, 1000)


def checked(pattern: str) -> str:
    """For a pattern that is no literal, whose cost is not known before it runs."""
    if compiled_size(pattern) > MAX_COMPUTED_SIZE:
        raise ValueError("a computed regular expression is too large: write it as a literal")
    return pattern


def find_all(text: str, pattern: str) -> list[str]:
    # `regex.extractAll` returns groups, not whole matches, so mark the matches instead.
    used = set(text)
    mark = next(chr(code) for code in count(0xE000) if chr(code) not in used)
    data = {"text": text, "pattern": pattern, "replacement": rf"{mark}\0{mark}"}
    result = _REPLACE.eval(data=data)
    if result.type() == cel.Type.ERROR:
        raise ValueError(result.value())
    return str(result.value()).split(mark)[1::2]
