"""For tests of what older versions of Kubernetes lack."""

import pytest

from maar.local.features import FIRST_MINOR_WITH_CLAIMS
from maar.local.tools import kubernetes_minor


def needs_kubernetes(minor, what):
    """A mark that skips the test before Kubernetes 1.`minor`."""
    reason = f"needs Kubernetes 1.{minor} for {what}"
    return pytest.mark.skipif(kubernetes_minor() < minor, reason=reason)


needs_claims = needs_kubernetes(FIRST_MINOR_WITH_CLAIMS, "resource.k8s.io/v1")
