"""What makes `maar` at home beside kubectl: its order of flags, and its plugins' completion."""

import os
import shlex
import sys
from typing import Any

import typer
from typer.core import TyperGroup

_GLOBAL_FLAGS = ("--kubeconfig", "--context", "--namespace", "-n")


class GlobalFlags(TyperGroup):
    """Lets kubectl's global flags come before the command too: `maar -n lab job list`."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        command: object = self
        words: list[str] = []
        flags: list[str] = []
        while args and isinstance(command, TyperGroup):
            name, equals, _ = args[0].partition("=")
            if name in _GLOBAL_FLAGS:
                length = 1 if equals else 2
                flags, args = flags + args[:length], args[length:]
            elif args[0] in command.commands:
                command, words, args = command.commands[args[0]], [*words, args[0]], args[1:]
            else:
                break
        if args == ["--help"] and not ctx.resilient_parsing:
            _show_help(ctx, words)
        if isinstance(command, TyperGroup):
            flags = []  # There is no command to take them, which is the fault to report.
        return super().parse_args(ctx, words + flags + args)


def _show_help(ctx: Any, words: list[str]) -> None:
    """Without parsing the flags of each group on the way, for which Typer imports Pydantic."""
    for word in words:
        command = ctx.command.commands[word]
        ctx = command.context_class(command, ctx, word, **command.context_settings)
    typer.echo(ctx.get_help())
    raise typer.Exit


def complete() -> None:
    """`kubectl_complete-maar`: kubectl passes the words so far, and reads one choice a line."""
    from maar.cli.main import app

    words = ["maar", *(sys.argv[1:] or [""])]
    os.environ.update(
        _MAAR_COMPLETE="complete_bash", COMP_WORDS=shlex.join(words), COMP_CWORD=str(len(words) - 1)
    )
    app(prog_name="maar")
