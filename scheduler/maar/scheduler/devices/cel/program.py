"""A compiled expression. Importing this module loads the CEL library."""

from collections.abc import Mapping
from typing import Any

from cel_expr_python import cel

from maar.scheduler.devices.cel import syntax
from maar.scheduler.devices.cel.cost import check_cost
from maar.scheduler.devices.cel.functions import dispatch
from maar.scheduler.devices.cel.rewrite import DISPATCH, rewrite

_MAX_BYTES = 10 * 1024
_EXTENSIONS = ["bindings", "optional", "strings", "lists", "sets", "two-var-comprehensions"]


def _dispatch(name: str, args: list[Any]) -> Any:
    try:
        return dispatch(name, args)
    except (TypeError, AttributeError, LookupError, ArithmeticError) as error:
        # Such as the least of a string and a number. Like any error, `||` may absorb it.
        raise ValueError(f"no such overload: {name} does not take these values") from error


_ENV = cel.NewEnv(
    config=cel.NewEnvConfigFromYaml(f"extensions: {[{'name': name} for name in _EXTENSIONS]}"),
    variables={"device": cel.Type.Map(cel.Type.STRING, cel.Type.DYN)},
    functions=[
        cel.FunctionDecl(
            DISPATCH,
            [
                cel.Overload(
                    DISPATCH, cel.Type.DYN, [cel.Type.STRING, cel.Type.LIST], impl=_dispatch
                )
            ],
        )
    ],
)


class Program:
    """Raises ValueError, or the library's RuntimeError."""

    def __init__(self, expression: str) -> None:
        if len(expression.encode()) > _MAX_BYTES:
            raise ValueError("the expression is longer than 10 KiB")
        # The API server has checked the types, with declarations that the library cannot express.
        parsed = syntax.decode(_ENV.compile(expression, disable_check=True).serialize())
        self.work = check_cost(parsed)
        rewritten, self.reads = rewrite(parsed)
        self._compiled = _ENV.deserialize(syntax.encode(rewritten))

    def evaluate(self, device: Mapping[str, object]) -> bool:
        result = self._compiled.eval(data={"device": device})
        kind = result.type()
        if kind == cel.Type.BOOL:
            return bool(result.value())
        if kind == cel.Type.ERROR:
            raise ValueError(result.value())
        raise ValueError(f"the result must be a bool, not {kind.name().lower()}")
