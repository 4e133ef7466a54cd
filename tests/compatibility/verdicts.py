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
    FAULTY = "Faulty for Volcano too"
    UNEXPLAINED = "Refused for another reason"
    IGNORED = "Accepted and ignored"


class Verdict(NamedTuple):
    outcome: Outcome
    detail: str = ""


UNSUPPORTED = re.compile("not supported|unsupported|no matches for kind")

# A place, a part of Maar's message, and why the sample is faulty: from reading Volcano's source.
_FAULTS = (("example/invalid_jobs/", "", "is meant to be refused"),)


def refusal(sample, message):
    if UNSUPPORTED.search(message):
        return Verdict(Outcome.REFUSED, message)
    return known_fault(sample, message) or Verdict(Outcome.UNEXPLAINED, message)


def known_fault(sample, message):
    for place, part, why in _FAULTS:
        if place in sample.place and part in message:
            return Verdict(Outcome.FAULTY, f"{why} ({message})")
    return None
