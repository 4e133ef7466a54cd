"""Gathers the commands, and takes kubectl's global flags anywhere among their words."""

from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from maar.cli import (
    crds,
    debug,
    doctor,
    explain,
    explainer,
    history,
    job,
    local,
    operator,
    queue,
    scheduler,
    settings,
    shadow,
    top,
    ui,
    webhook,
    whatif,
    workflows,
)

_GLOBAL_FLAGS = ("--kubeconfig", "--context", "--namespace", "-n")


class _GlobalFlags(TyperGroup):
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


app = typer.Typer(
    help="Maar: a gang scheduler for Kubernetes that runs Volcano's resources.",
    cls=_GlobalFlags,
    context_settings={"max_content_width": 120},
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    # Plain help, like kubectl's. Importing Rich for it would take as long as all the rest.
    rich_markup_mode=None,
)


def _show_version(is_asked: bool) -> None:
    if is_asked:
        from importlib.metadata import version

        typer.echo(f"maar {version('maar')}")
        raise typer.Exit


@app.callback()
def _flags(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    pass


for module in (
    local,
    job,
    explain,
    queue,
    workflows,
    top,
    history,
    ui,
    whatif,
    crds,
    doctor,
    debug,
    settings,
    shadow,
    operator,
    scheduler,
    webhook,
    explainer,
):
    app.add_typer(module.app)
