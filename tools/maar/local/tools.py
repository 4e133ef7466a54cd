"""Kubernetes' own programs, installed from conda-forge into the user's cache."""

import fcntl
import hashlib
import os
import platform
import re
import subprocess
import sys
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from maar.local.children import die_with_parent
from maar.local.errors import LocalClusterError
from maar.local.signals import signals_deferred

_VERSION_VARIABLE = "MAAR_KUBERNETES_VERSION"
_DEFAULT_VERSION = "1.34.3"
OLDEST_MINOR = 30
"""As in the chart's kubeVersion."""
KUBERNETES_VERSION = os.environ.get(_VERSION_VARIABLE, "").removeprefix("v") or _DEFAULT_VERSION
_PACKAGES = (
    f"kubernetes-server=={KUBERNETES_VERSION}",
    f"kubernetes-client=={KUBERNETES_VERSION}",
    "etcd==3.4.16",
    "kubernetes-helm==4.2.0",
)


@dataclass(frozen=True, slots=True)
class Tools:
    bin: Path

    def __getitem__(self, program: str) -> Path:
        return self.bin / program


def kubernetes_minor() -> int:
    if not (match := re.fullmatch(r"1\.([0-9]{1,3})\.[0-9]{1,3}", KUBERNETES_VERSION)):
        raise LocalClusterError(
            f"${_VERSION_VARIABLE} is {KUBERNETES_VERSION!r}:"
            f" write a whole Kubernetes version, like {_DEFAULT_VERSION}"
        )
    return int(match[1])


def install_tools(report: Callable[[str], object] = lambda _: None) -> Tools:
    """Does nothing when they are there. Any number of processes may call it at once."""
    if kubernetes_minor() < OLDEST_MINOR:
        raise LocalClusterError(
            f"${_VERSION_VARIABLE} is {KUBERNETES_VERSION},"
            f" but Maar needs Kubernetes 1.{OLDEST_MINOR} or later"
        )
    what = f"Kubernetes {KUBERNETES_VERSION}, etcd and Helm"
    name = f"kubernetes-{KUBERNETES_VERSION}"
    try:
        return install_packages(
            name, _PACKAGES, lambda cache: report(f"Downloading {what} into {cache}")
        )
    except LocalClusterError as error:
        if KUBERNETES_VERSION == _DEFAULT_VERSION:
            raise
        raise LocalClusterError(
            f"{error}\nconda-forge builds only some releases. Check that it has kubernetes-server"
            f" {KUBERNETES_VERSION}, or unset ${_VERSION_VARIABLE} for {_DEFAULT_VERSION}."
        ) from None


def install_packages(
    name: str,
    packages: tuple[str, ...],
    on_download: Callable[[Path], object] = lambda _: None,
    *,
    caches: Path | None = None,
) -> Tools:
    caches = caches or Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    cache = caches.absolute() / "maar"
    digest = hashlib.sha256(repr((platform.machine(), packages)).encode()).hexdigest()
    prefix = cache / f"{name}-{digest[:8]}"
    complete = prefix / "complete"
    if not complete.exists():
        on_download(cache)
        cache.mkdir(parents=True, exist_ok=True)
        with (cache / "lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not complete.exists():
                _download(prefix, packages)
                complete.touch()
    return Tools(prefix / "bin")


def _download(prefix: Path, packages: tuple[str, ...]) -> None:
    with ExitStack() as undo:
        with signals_deferred():
            child = subprocess.Popen(
                [sys.executable, "-P", "-m", "maar.local.download", prefix, *packages],
                stdout=subprocess.DEVNULL,
                stderr=subprocess.PIPE,
                text=True,
                preexec_fn=die_with_parent,
            )
            # After an interrupt, it must not go on writing once the cache's lock is released.
            undo.callback(child.wait)
            undo.callback(child.kill)
        _, complaint = child.communicate()
    if child.returncode:
        raise LocalClusterError(
            f"cannot install Kubernetes from conda-forge: {complaint.strip()}\n"
            "Check the network, or name a mirror of the channel in $MAAR_CONDA_CHANNEL."
        )
