"""The matches of a user's pattern, found by the library's RE2, which never backtracks."""

from itertools import count

from cel_expr_python import cel

_ENV = cel.NewEnv(
    config=cel.NewEnvConfigFromYaml("extensions: [{name: optional}, {name: regex}]"),
    variables=dict.fromkeys(["text", "pattern", "replacement"], cel.Type.STRING),
)
_REPLACE = _ENV.compile("regex.replace(text, pattern, replacement)")


def find_all(text: str, pattern: str) -> list[str]:
    # `regex.extractAll` returns groups, not whole matches, so mark the matches instead.
    used = set(text)
    mark = next(chr(code) for code in count(0xE000) if chr(code) not in used)
    data = {"text": text, "pattern": pattern, "replacement": rf"{mark}\0{mark}"}
    result = _REPLACE.eval(data=data)
    if result.type() == cel.Type.ERROR:
        raise ValueError(result.value())
    return str(result.value()).split(mark)[1::2]
