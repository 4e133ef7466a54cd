"""The table of `maar job list`, from few imports.

It prints either the whole table or nothing. Any other flag, login or failure is left to the command
in `job.py`, which alone explains what is wrong.
"""

import os
import sys
from collections.abc import Sequence
from contextlib import closing

from maar.api import kinds
from maar.api.dns_names import is_dns_label
from maar.frontend import job_rows
from maar.frontend.text import table
from maar.kube.quick_client import NotQuickError, QuickClient

_SHORT = {"-n": "--namespace", "-q": "--queue", "-l": "--selector", "-o": "--output"}
_GLOBAL = ("--kubeconfig", "--context", "--namespace")
_SWITCHES = ("-A", "--all-namespaces", "--mine", "--no-headers")


def list_jobs(words: Sequence[str]) -> bool:
    """Whether it has printed the answer."""
    if (flags := parse(words)) is None:
        return False
    everywhere = "-A" in flags or "--all-namespaces" in flags
    try:
        with closing(QuickClient(flags.get("--kubeconfig"), flags.get("--context"))) as client:
            namespace = flags.get("--namespace") or client.namespace
            if not is_dns_label(namespace):
                return False
            namespace = "" if everywhere else namespace
            jobs = client.list(kinds.JOB, namespace, flags.get("--selector", ""))
            user = client.user_name() if "--mine" in flags else None
            jobs = job_rows.chosen(jobs, queue=flags.get("--queue", ""), user=user)
            waits = job_rows.any_waits(jobs)
            groups = client.list(kinds.POD_GROUP, namespace, only_metadata=True) if waits else []
    except NotQuickError:
        return False
    if not (rows := job_rows.rows(jobs, groups, namespace=everywhere, wide="--output" in flags)):
        print(job_rows.none_found(namespace), file=sys.stderr)
        return True
    try:
        print("\n".join(table(rows, headers="--no-headers" not in flags)), flush=True)
    except BrokenPipeError:
        os._exit(1)  # As after `| head`. An orderly exit would try to flush again.
    return True


def parse(words: Sequence[str]) -> dict[str, str] | None:
    flags, command, rest = dict[str, str](), list[str](), iter(words)
    for word in rest:
        name, equals, value = word.partition("=") if word.startswith("--") else (word, "", "")
        name, is_named = _SHORT.get(name, name), command == ["job", "list"]
        if name in _GLOBAL or (is_named and name in _SHORT.values()):
            flags[name] = value if equals else next(rest, "")
            if not flags[name]:
                return None
        elif is_named and word in _SWITCHES:
            flags[word] = ""
        else:
            command.append(word)
    return flags if command == ["job", "list"] and flags.get("--output", "wide") == "wide" else None
