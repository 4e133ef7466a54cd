import subprocess
from functools import partial

import pytest

from maar.api import kinds
from maar.kube.errors import ForbiddenError
from maar.local.cluster import NAMESPACE
from maar.local.controlplane import ControlPlane
from tests.support.actions import backdate_crds
from tests.support.admission import (
    manifest,
    start_admission,
)
from tests.support.objects import job
from tests.support.tenant_admission import (
    OTHER,
    TEAM,
)
from tests.support.waiting import once_accepted, wait_until


@pytest.fixture(scope="package")
def plane(tools, tmp_path_factory):
    """The chart and the webhook, with Kubernetes' controllers for the roles and the budgets."""
    with ControlPlane(tmp_path_factory.mktemp("tenants"), tools, controllers=True) as plane:
        backdate_crds(plane.kube)
        start_admission(plane)
        for name in (TEAM, OTHER):
            plane.kube.create(kinds.NAMESPACE, {"metadata": {"name": name}})
            wait_until(partial(plane.kube.get, kinds.SERVICE_ACCOUNT, f"{name}/default"))
        yield plane


@pytest.fixture(scope="package")
def admin(plane):
    return plane.kube


@pytest.fixture(scope="package")
def tenant(plane, admin):
    admin.kubectl("create", "rolebinding", "ada", "--clusterrole=edit", "--user=ada", "-n", TEAM)
    tenant = plane.as_user("ada")
    once_accepted(lambda: tenant.create(kinds.JOB, job("a", TEAM), dryRun="All"), ForbiddenError)
    return tenant


@pytest.fixture(scope="package")
def scheduler(plane):
    return plane.as_service_account(NAMESPACE, "maar-operator")


@pytest.fixture(scope="package")
def send(plane):
    """With kubectl, as `user`. Returns the warnings, and any refusal."""

    def send(user, kind, body, *verb):
        command = [plane.tools["kubectl"], *(verb or ["create", "--dry-run=server"]), "-f-"]
        text = manifest(kind, body)
        return subprocess.run(
            command, input=text, env=user.environment, capture_output=True, text=True
        ).stderr

    return send
