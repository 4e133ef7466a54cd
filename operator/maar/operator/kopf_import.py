"""Imports Kopf without the `kubernetes` package, which takes 12 MiB.

Kopf loads that package if it can, to recognise its models. Maar passes it none.
"""

import importlib
import sys


def import_kopf() -> None:
    """Call it before anything else imports Kopf. A kubeconfig can still load the package later."""
    if "kubernetes" in sys.modules:
        return
    # None makes an import fail.
    sys.modules["kubernetes"] = None  # type: ignore[assignment]
    try:
        importlib.import_module("kopf")
    finally:
        del sys.modules["kubernetes"]
