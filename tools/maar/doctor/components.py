"""Whether Maar is installed, has its CRDs, and is at work."""

import time
from collections.abc import AsyncIterator, Iterator

from maar.api import kinds
from maar.api.crds import OPTIONAL_KINDS, definitions
from maar.api.kinds import Object, key_of, object_key
from maar.api.schedulerconfig import APPLIED, CONFIG_NAME, FILE_APPLIED
from maar.api.times import parse_time
from maar.doctor.findings import Finding, Install

_OPTIONAL_CRDS = {kind.group_resource for kind in OPTIONAL_KINDS}
# This machine's clock may be ahead of the cluster's.
_CLOCK_SKEW_SECONDS = 30


async def check_components(install: Install) -> AsyncIterator[Finding]:
    for name, found in (("operator", install.operators), ("webhook", install.webhooks)):
        if not found:
            yield Finding(f"there is no Deployment of Maar's {name}: install the chart")
        elif len(found) > 1:
            names = " and ".join(f"{each.namespace}/{each.name}" for each in found)
            yield Finding(f"{names} are each Maar's {name}: keep one release")
    if install.volcano:
        running = ", ".join(map(str, install.volcano))
        yield Finding(f"Maar stands by while Volcano runs: stop it, to take over ({running})")
        return
    for operator in install.operators:
        for key in (object_key(*lease) for lease in operator.leases):
            if not _is_held(await install.client.get(kinds.LEASE, key)):
                logs = operator.logs_command
                yield Finding(f"nobody holds the Lease {key}: see `{logs}`")
    config = await install.client.get(kinds.SCHEDULER_CONFIG, CONFIG_NAME) or {}
    for condition in config.get("status", {}).get("conditions", ()):
        if condition["type"] in (APPLIED, FILE_APPLIED) and condition["status"] == "False":
            yield Finding(f"the scheduler refused its settings: {condition.get('message')}")


async def check_crds(install: Install) -> AsyncIterator[Finding]:
    applies = any("--no-apply-crds" not in each.arguments for each in install.operators)
    for wanted in definitions():
        name = key_of(wanted)
        if not (found := await install.client.get(kinds.CRD, name)):
            if applies and install.volcano:
                yield Finding(f"{name} is missing until Maar takes over", is_warning=True)
            # Volcano before v1.16 has no such CRD, so its set is whole without it.
            elif applies or wanted["spec"]["names"]["kind"] != kinds.NAMESPACE_QUEUE.name:
                is_optional = name in _OPTIONAL_CRDS
                yield Finding(f"{name} is missing: `maar crds` prints it", is_warning=is_optional)
            continue
        if fault := next(_definition_faults(found, wanted), None):
            yield Finding(f"{name} {fault}: apply Maar's, which `maar crds` prints")
        annotations = found["metadata"].get("annotations", {})
        release = annotations.get("meta.helm.sh/release-name")
        if release and annotations.get("helm.sh/resource-policy") != "keep":
            yield Finding(
                f"{name} is part of the Helm release {release}: `helm uninstall` would delete it "
                "with all its objects and their pods. See docs/volcano.md",
                is_warning=True,
            )


def _is_held(lease: Object | None) -> bool:
    spec = (lease or {}).get("spec", {})
    if not spec.get("holderIdentity") or not spec.get("renewTime"):
        return False
    age = time.time() - parse_time(spec["renewTime"])
    return bool(age < spec.get("leaseDurationSeconds", 0) + _CLOCK_SKEW_SECONDS)


def _definition_faults(found: Object, wanted: Object) -> Iterator[str]:
    (ours,) = wanted["spec"]["versions"]
    served = {each["name"]: each for each in found["spec"]["versions"] if each["served"]}
    conditions = {each["type"]: each["status"] for each in found["status"].get("conditions") or ()}
    if conditions.get("Established") != "True" or found["metadata"].get("deletionTimestamp"):
        yield "is not established, or is being deleted"
    if not (theirs := served.get(ours["name"])):
        yield f"does not serve {ours['name']}"
        return
    has_status, needs_status = ("status" in each.get("subresources", {}) for each in (theirs, ours))
    if has_status != needs_status:
        yield f"must {'' if needs_status else 'not '}have the status subresource"
    status, needed = (
        each["schema"]["openAPIV3Schema"].get("properties", {}).get("status", {})
        for each in (theirs, ours)
    )
    dropped = needed.get("properties", {}).keys() - status.get("properties", {}).keys()
    if wanted["spec"]["names"]["kind"] == kinds.CRON_JOB.name:
        # Volcano's has neither, and Events say the same.
        dropped -= {"reason", "message"}
    if dropped and "properties" in status:
        yield f"drops status.{min(dropped)}"
