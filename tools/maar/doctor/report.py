"""Runs the checks, and words the outcome."""

from collections.abc import Callable

from maar.doctor.admission import check_certificates, check_webhooks
from maar.doctor.components import check_components, check_crds
from maar.doctor.explainer import check_explainer
from maar.doctor.features import check_features
from maar.doctor.findings import Finding, Install, components
from maar.doctor.history import check_history
from maar.doctor.nodes import check_nodes
from maar.doctor.permissions import check_permissions
from maar.doctor.schedulers import check_schedulers
from maar.kube.client import Client
from maar.kube.errors import ApiError
from maar.kube.volcano import running_volcano

_CHECKS = {
    "components": check_components,
    "CRDs": check_crds,
    "permissions": check_permissions,
    "certificates": check_certificates,
    "webhooks": check_webhooks,
    "explainer": check_explainer,
    "schedulers": check_schedulers,
    "features": check_features,
    "history": check_history,
    "nodes": check_nodes,
}
_NEED_AN_INSTALL = (check_permissions, check_certificates)
_MOST_LINES = 20


async def examine(client: Client, say: Callable[[str], object]) -> bool:
    """Whether the install is sound. A check that cannot be made counts against it.

    Tenants wrote parts of the lines that `say` gets.
    """
    operators, webhooks = [await components(client, name) for name in ("operator", "webhook")]
    install = Install(client, operators, webhooks, await running_volcano(client))
    names = [name for name in _CHECKS if name != "history" or await components(client, name)]
    return all([await _run(name, install, say) for name in names])


async def _run(name: str, install: Install, say: Callable[[str], object]) -> bool:
    def report(verdict: str, text: str = "") -> None:
        say(f"{verdict:8} {name}{text and ': '}{text}")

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
