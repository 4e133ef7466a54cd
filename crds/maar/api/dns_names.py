"""The forms that Kubernetes requires of names."""

import re

LONGEST_LABEL = 63
"""The limit on a hostname, a label value, and the name of a namespace, a Service or a volume."""
LONGEST_SUBDOMAIN = 253

DNS_LABEL = "[a-z0-9](?:[-a-z0-9]*[a-z0-9])?"
DNS_SUBDOMAIN = rf"{DNS_LABEL}(?:\.{DNS_LABEL})*"


def is_dns_label(name: str) -> bool:
    return len(name) <= LONGEST_LABEL and bool(re.fullmatch(DNS_LABEL, name))


def is_object_name(name: str) -> bool:
    return len(name) <= LONGEST_SUBDOMAIN and bool(re.fullmatch(DNS_SUBDOMAIN, name))
