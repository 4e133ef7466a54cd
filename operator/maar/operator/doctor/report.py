"""Runs the checks, and words the outcome."""

import asyncio
from collections.abc import Callable
from pathlib import Path

from maar.operator.doctor.admission import check_certificates, check_webhooks
from maar.operator.doctor.components import check_components, check_crds
from maar.operator.doctor.features import check_features
from maar.operator.doctor.findings import Finding, Install, components
from maar.operator.doctor.permissions import check_permissions
from maar.runtime.client import Client, connect
from maar.runtime.credentials import CredentialsError
from maar.runtime.errors import ApiError, UnavailableError
from maar.runtime.volcano import running_volcano

_CHECKS = {
    "components": check_components,
    "CRDs": check_crds,
    "permissions": check_permissions,
    "certificates": check_certificates,
    "webhooks": check_webhooks,
    "features": check_features,
}
_NEED_AN_INSTALL = (check_permissions, check_certificates)
_CONNECT_SECONDS = 10
_MOST_LINES = 20


class NoClusterError(Exception):
    """Nothing can be checked. The message is one line."""


async def examine(kubeconfig: Path | None, say: Callable[[str], object]) -> bool:
    """Whether the install is sound. A check that cannot be made counts against it."""
    try:
        async with connect(kubeconfig, agent="maar-doctor") as client:
            install = await _find_install(client)
            return all([await _run(name, install, say) for name in _CHECKS])
    except CredentialsError as error:
        raise NoClusterError(_one_line(str(error))) from None


async def _find_install(client: Client) -> Install:
    server = (await client.credentials()).server
    try:
        async with asyncio.timeout(_CONNECT_SECONDS):
            await client.send("GET", "/version")
        operators, webhooks = [await components(client, name) for name in ("operator", "webhook")]
        return Install(client, operators, webhooks, await running_volcano(client))
    except TimeoutError:
        problem = f"cannot reach the cluster at {server}: no answer in {_CONNECT_SECONDS} s"
    except UnavailableError as error:
        problem = f"cannot reach the cluster: {error}"
    except ApiError as error:
        problem = f"cannot read the cluster at {server}, as an administrator could: {error}"
    raise NoClusterError(_one_line(problem))


async def _run(name: str, install: Install, say: Callable[[str], object]) -> bool:
    def report(verdict: str, text: str = "") -> None:
        say(f"{verdict:8} {name}{text and ': '}{_one_line(text)}")

    if _CHECKS[name] in _NEED_AN_INSTALL and not (install.operators or install.webhooks):
        report("skipped", "Maar is not installed")
        return True
    findings = []
    try:
        async for finding in _CHECKS[name](install):
            findings.append(finding)
    except ApiError as error:
        findings.append(Finding(f"the check could not finish: {error}"))
    findings.sort(key=lambda each: each.is_warning)
    for finding in findings[:_MOST_LINES]:
        report("warning" if finding.is_warning else "PROBLEM", finding.text)
    if rest := findings[_MOST_LINES:]:
        report("warning" if rest[0].is_warning else "PROBLEM", f"and {len(rest)} more")
    if not findings:
        report("ok")
    return all(finding.is_warning for finding in findings)


def _one_line(text: str) -> str:
    """Tenants wrote parts of it, and it goes to an administrator's terminal."""
    return "".join(each if each.isprintable() else " " for each in text)
