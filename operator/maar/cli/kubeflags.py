"""`--config`: a KubeSchedulerConfiguration also holds what Maar takes as flags."""

from pathlib import Path

import typer


def take_defaults(context: typer.Context, path: Path | None) -> Path | None:
    """Runs before the other flags are read, so those on the command line win."""
    if path is None:
        return None
    from maar.api.settings_file import LARGEST_FILE_BYTES, SettingsError, import_settings

    with path.open("rb") as file:
        content = file.read(LARGEST_FILE_BYTES + 1)
    try:
        flags = import_settings(content).flags
    except SettingsError as error:
        # The last good settings would not say which cluster, name and Lease are meant.
        raise typer.BadParameter(str(error)) from None
    context.default_map = {
        option.name: [flags[flag]] if option.multiple else flags[flag]
        for option in context.command.params
        for flag in option.opts
        if flag in flags and option.name
    }
    return path
