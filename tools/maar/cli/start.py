"""The `maar` program.

Importing Typer, aiohttp and the kubeconfig library takes several times as long as all of `kubectl
get`. So `job list`, which people run all day, is first tried without them.
"""

import sys


def main() -> None:
    if "job" in sys.argv and "list" in sys.argv:
        from maar.cli.quick_list import list_jobs

        if list_jobs(sys.argv[1:]):
            return
    from maar.cli.main import app

    app(prog_name="maar" if sys.argv[0].endswith("__main__.py") else None)
