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


def is_label_key(key: str) -> bool:
    prefix, slash, name = key.rpartition("/")
    is_name = re.fullmatch("[A-Za-z0-9](?:[-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?", name)
    return bool(is_name) and (not slash or is_object_name(prefix))
