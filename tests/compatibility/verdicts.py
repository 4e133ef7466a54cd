"""What can become of a sample."""

import re
from enum import Enum
from typing import NamedTuple


class Outcome(Enum):
    WORKS = "Works"
    WAITS = "Works, and waits for nodes or devices that the simulated cluster lacks"
    REFUSED = "Refused, with a message that names the feature"
    NAMED = "Stored, as no hook refuses it, with a warning that names the feature"
    FOREIGN = "Not Volcano's own kind"
    FAULTY = "Faulty upstream"
    UNEXPLAINED = "Refused for another reason"
    IGNORED = "Accepted and ignored"


class Verdict(NamedTuple):
    outcome: Outcome
    detail: str = ""


UNSUPPORTED = re.compile("not supported|unsupported|no matches for kind")

# A place, a part of Maar's message, and why the sample is faulty: from reading Volcano's source.
_FAULTS = (
    ("example/invalid_jobs/", "is invalid", "is meant to be refused"),
    ("cdp_plugin", "needs exactly one of volumeClaimName", "Volcano's webhook has that rule too"),
    ("job_policy", "events in body must be of type array", "Volcano's CRD has that rule too"),
    ("resource_strategy_fit", "Limit must be set", "Kubernetes refuses such a pod"),
    ("resource_strategy_fit", 'argument "logLevel"', "Volcano reads no such argument"),
    ("dra_quota", "spec.guarantee.", "Volcano's CRD drops what is not under guarantee.resource"),
    ("network_topology", "spec.tasks[0].replica:", "Volcano's CRD has no such field"),
    ("nodegroup_plugin", 'unknown field "metadata.spec"', "its spec is indented too far"),
    ("elastic-job", "spec.priorityClass: unknown field", "a pod has no such field"),
    ("job_ttl", "spec.imagePullPolicy: unknown field", "a pod has no such field"),
)


def refusal(sample, message):
    if UNSUPPORTED.search(message):
        return Verdict(Outcome.REFUSED, message)
    return known_fault(sample, message) or Verdict(Outcome.UNEXPLAINED, message)


def known_fault(sample, message):
    for place, part, why in _FAULTS:
        if place in sample.place and part in message:
            return Verdict(Outcome.FAULTY, f"{why} ({message})")
    return None
