"""Running `maar` in the test's own process."""

import shlex

from typer.testing import CliRunner

from maar.cli.main import app


def maar(kubeconfig, words, *command):
    """`command` goes after `--`, as it is."""
    arguments = [f"--kubeconfig={kubeconfig}", *shlex.split(words)]
    arguments += ["--", *command] if command else []
    return CliRunner().invoke(app, arguments, catch_exceptions=False)


def printed(kubeconfig, words, *command):
    result = maar(kubeconfig, words, *command)
    assert result.exit_code == 0, result.output
    return result.stdout


def refusal(kubeconfig, words, *command):
    result = maar(kubeconfig, words, *command)
    assert (result.exit_code, result.stdout) == (1, "")
    (line,) = result.stderr.splitlines()
    return line.removeprefix("error: ")


def rows_in(text):
    """A table's rows by heading. Columns are at least three spaces apart."""
    headings, *rows = (
        [cell.strip() for cell in line.split("   ") if cell.strip()] for line in text.splitlines()
    )
    return [dict(zip(headings, row, strict=False)) for row in rows]
