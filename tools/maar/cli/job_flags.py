"""The arguments that several of the `maar job` commands take."""

from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from maar.api import kinds
from maar.cli.connection import names_of

_COMMAND = "maar.command"

Name = Annotated[str, typer.Argument(metavar="NAME", autocompletion=names_of(kinds.JOB))]
Names = Annotated[list[str], typer.Argument(metavar="NAME...", autocompletion=names_of(kinds.JOB))]
Rank = Annotated[
    int | None,
    typer.Option(
        "-r", "--rank", min=0, help="One pod, counted from 0 through the tasks, or within --task."
    ),
]
TaskName = Annotated[str, typer.Option("--task", help="Only this task's pods.")]
Container = Annotated[str, typer.Option("-c", "--container", help="By default the pod's first.")]
Follow = Annotated[
    bool,
    typer.Option("-f", "--follow", help="Wait for it, stream its logs, and exit as it does."),
]


class WithCommand(TyperCommand):
    """Keeps what follows `--` from the parser. Without `--`, a program's `-n 4` would be ours."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        end = args.index("--") if "--" in args else len(args)
        ctx.meta[_COMMAND] = args[end + 1 :]
        ctx.allow_extra_args = True
        if (extra := super().parse_args(ctx, args[:end])) and not ctx.resilient_parsing:
            ctx.fail(f"put -- before the command: -- {extra[0]} ...")
        return extra

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        return [*super().collect_usage_pieces(ctx), "-- COMMAND..."]


def command_in(ctx: typer.Context) -> list[str]:
    return list(ctx.meta[_COMMAND])
