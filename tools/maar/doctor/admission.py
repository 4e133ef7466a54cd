"""The webhook's certificates, the chart's policies, and what Volcano has left in the way."""

import ipaddress
from base64 import b64decode
from collections.abc import AsyncIterator, Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.exceptions import InvalidSignature

from maar.api import kinds
from maar.api.kinds import Kind, key_of, object_key
from maar.doctor.findings import ADMISSION_API, Finding, Install
from maar.kube.errors import NotFoundError, UnavailableError
from maar.webhooks.trust import CONFIGURATIONS, SUPPLIED_SECRET

_POLICY = Kind(
    ADMISSION_API, "ValidatingAdmissionPolicy", "validatingadmissionpolicies", namespaced=False
)
_BINDING = Kind(
    ADMISSION_API,
    "ValidatingAdmissionPolicyBinding",
    "validatingadmissionpolicybindings",
    namespaced=False,
)
_WITHOUT_POLICY = {
    "pods": "a tenant can move its running pods out of their queue's count",
    "cards": "a tenant can take shared GPU cards that are meant for other pods",
    "queries": "a viewer's query can hold up a namespace's deletion while nothing answers it",
    "submitters": "a tenant can change who is recorded as a submitter while the webhook is down",
    "commands": "any tenant can open or close any queue",
    "workflows": "a user who may not create Jobs can have a CronJob or a JobFlow create them",
    "priority": "a tenant's pod for another scheduler can take the priority of Maar's own",
}
_VOLCANOS_POLICIES = {f"{kind}-validation-policy" for kind in ("job", "pod", "podgroup", "queue")}
_SOON = timedelta(days=7)


async def check_certificates(install: Install) -> AsyncIterator[Finding]:
    for webhook in install.webhooks:
        name = webhook.flag("--name")
        # For each Secret, the CA bundles that must trust it. The webhook serves from its own.
        secrets: dict[str, dict[str, str]] = {name: {}}
        for kind in CONFIGURATIONS:
            if not (configuration := await install.client.get(kind, name)):
                yield Finding(f"the {kind.name} {name} is missing: run `helm upgrade`")
                continue
            for hook in configuration.get("webhooks", ()):
                secrets[name][hook["clientConfig"].get("caBundle", "")] = f"the {kind.name} {name}"
            if supplied := configuration["metadata"].get("annotations", {}).get(SUPPLIED_SECRET):
                secrets.setdefault(supplied, {})
        logs = webhook.logs_command
        for secret, bundles in secrets.items():
            key = object_key(webhook.namespace, secret)
            data = (await install.client.get(kinds.SECRET, key) or {}).get("data", {})
            hosts = webhook.flags("--host")
            for fault in certificate_faults(data.get("tls.crt", ""), bundles, hosts):
                yield Finding(f"the Secret {key}: {fault.text}: see `{logs}`", fault.is_warning)


def certificate_faults(served: str, bundles: dict[str, str], hosts: list[str]) -> Iterator[Finding]:
    """`bundles` says where each CA bundle is. They and `served` are PEM in base64."""
    if not (chain := _certificates(served)):
        yield Finding("it holds no certificate")
        return
    now, expires = datetime.now(UTC), chain[0].not_valid_after_utc
    life = expires - chain[0].not_valid_before_utc
    if expires <= now:
        yield Finding(f"its certificate expired on {expires:%F}")
    elif expires - now < min(_SOON, life / 4):
        yield Finding(f"its certificate expires on {expires:%F}", is_warning=True)
    for host in hosts:
        if not _covers(chain[0], host):
            yield Finding(f"its certificate is not for {host}")
    for bundle, where in bundles.items():
        if not any(_vouches(ca, each) for ca in _certificates(bundle) for each in chain):
            yield Finding(f"the caBundle of {where} does not trust its certificate")


async def check_webhooks(install: Install) -> AsyncIterator[Finding]:
    leftovers = [
        (kind, key_of(each))
        for kind in CONFIGURATIONS
        for each in await install.all(kind)
        if any(hook["name"].endswith(".volcano.sh") for hook in each.get("webhooks", ()))
    ]
    policies = _VOLCANOS_POLICIES & set(map(key_of, await install.all(_POLICY)))
    for kind, name in (*leftovers, *((_POLICY, name) for name in sorted(policies))):
        fix = f"`kubectl delete {kind.name.lower()} {name}`"
        if install.volcano:
            yield Finding(f"once Volcano has stopped, run {fix}", is_warning=True)
        else:
            yield Finding(f"Volcano left a {kind.name} that can refuse writes: run {fix}")
    async for finding in _policy_findings(install):
        yield finding
    # Only the API server can tell whether it reaches the hooks.
    trial = {"metadata": {"generateName": "maar-doctor-"}, "spec": {"weight": 1}}
    try:
        with suppress(NotFoundError):
            await install.client.create(kinds.QUEUE, trial, dryRun="All")
    except UnavailableError as error:
        yield Finding(f"a dry run of a new Queue failed: {error}")


async def _policy_findings(install: Install) -> AsyncIterator[Finding]:
    for webhook in install.webhooks:
        release = webhook.flag("--name").removesuffix("-webhook")
        for suffix, risk in _WITHOUT_POLICY.items():
            name, fix = f"{release}-{suffix}", f"so {risk}: run `helm upgrade`"
            binding = await install.client.get(_BINDING, name)
            if not await install.client.get(_POLICY, name):
                yield Finding(f"the {_POLICY.name} {name} is missing, {fix}")
            elif not binding:
                yield Finding(f"the {_BINDING.name} {name} is missing, {fix}")
            elif "Deny" not in binding["spec"].get("validationActions", ()):
                yield Finding(f"the {_BINDING.name} {name} does not deny, {fix}")


def _certificates(encoded: str) -> list[x509.Certificate]:
    try:
        return x509.load_pem_x509_certificates(b64decode(encoded))
    except ValueError:
        return []


def _covers(certificate: x509.Certificate, host: str) -> bool:
    values = (extension.value for extension in certificate.extensions)
    names = {n.value for v in values if isinstance(v, x509.SubjectAlternativeName) for n in v}
    try:
        return ipaddress.ip_address(host) in names
    except ValueError:
        return bool(names & {host, f"*.{host.partition('.')[2]}"})


def _vouches(authority: x509.Certificate, certificate: x509.Certificate) -> bool:
    try:
        certificate.verify_directly_issued_by(authority)
    except (ValueError, TypeError, InvalidSignature):
        return authority == certificate
    return True
