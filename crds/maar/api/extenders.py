"""The settings of HTTP extenders, under the names that kube-scheduler gives them."""

import base64
import re
from collections.abc import Iterator
from typing import Any

from pydantic import Field

from maar.api.field_errors import FieldError
from maar.api.model import OpenModel
from maar.api.times import parse_duration

REDACTED = "REDACTED"
"""Stands for keyData in status and logs."""

_MOST_EXTENDERS = 32
_DEFAULT_TIMEOUT_SECONDS = 5
LONGEST_TIMEOUT_SECONDS = 300
_EXTENDED_RESOURCE = re.compile(r"[a-z0-9]([-a-z0-9.]*[a-z0-9])?/[A-Za-z0-9][-\w.]{0,62}", re.ASCII)
URL = re.compile(r"https?://[^\s/@?#]+(/[^\s?#]*)?")
VERB = re.compile(r"[^\s?#]*")


class TlsConfig(OpenModel):
    insecure: bool = Field(False, description="Whether any server certificate is accepted.")
    server_name: str = Field("", description="The name in its certificate, if not the URL's host.")
    cert_file: str = Field("", description="The client certificate, in a folder that is allowed.")
    key_file: str = Field("", description="The client key, in a folder that is allowed.")
    ca_file: str = Field("", description="The trusted CAs, in a folder that is allowed.")
    cert_data: str = Field("", description="Base64 of PEM, in place of certFile.")
    key_data: str = Field("", repr=False, description="Base64 of PEM, in place of keyFile.")
    ca_data: str = Field("", description="Base64 of PEM, in place of caFile.")

    @property
    def sources(self) -> dict[str, tuple[str, str]]:
        """The data and the file of each part. The data wins."""
        return {
            "ca": (self.ca_data, self.ca_file),
            "cert": (self.cert_data, self.cert_file),
            "key": (self.key_data, self.key_file),
        }


class ManagedResource(OpenModel):
    name: str = Field(description="An extended resource, such as example.com/foo.")
    ignored_by_scheduler: bool = Field(
        False, description="Whether the scheduler takes every node to have enough of it."
    )


class Extender(OpenModel):
    url_prefix: str = Field(description="Where it is. The flag --allow-url must allow it.")
    filter_verb: str = Field("", description="The path, after urlPrefix, that filters nodes.")
    prioritize_verb: str = Field("", description="The path that scores nodes from 0 to 10.")
    preempt_verb: str = Field("", description="Accepted, and never called.")
    bind_verb: str = Field("", description="The path that binds a pod in the scheduler's place.")
    weight: int = Field(0, ge=0, le=1_000_000, description="Multiplies its scores.")
    enable_https: bool = Field(
        False, alias="enableHTTPS", description="Without a CA, this accepts any server certificate."
    )
    tls_config: TlsConfig | None = Field(None, description="Certificates, for an https URL.")
    http_timeout: str = Field("", description="How long one call may take (5s).")
    node_cache_capable: bool = Field(False, description="Whether it gets names, not whole Nodes.")
    managed_resources: list[ManagedResource] | None = Field(
        None, description="If set, it gets only the pods that ask for one of these."
    )
    ignorable: bool = Field(False, description="Whether pods go on without it when it fails.")

    @property
    def timeout_seconds(self) -> float:
        return parse_duration(self.http_timeout or "0") or _DEFAULT_TIMEOUT_SECONDS

    @property
    def verbs(self) -> dict[str, str]:
        """Those that are called, by key."""
        verbs = {
            "filterVerb": self.filter_verb,
            "prioritizeVerb": self.prioritize_verb,
            "bindVerb": self.bind_verb,
        }
        return {key: verb for key, verb in verbs.items() if verb}

    def url_of(self, verb: str) -> str:
        return f"{self.url_prefix.rstrip('/')}/{verb}"


def unused_verbs(extenders: list[Any]) -> Iterator[FieldError]:
    """`extenders` is decoded JSON without faults."""
    for index, extender in enumerate(extenders):
        if extender.get("preemptVerb"):
            why = "is never called: Maar evicts only for nodes that filterVerb has passed"
            yield FieldError(f"extenders[{index}].preemptVerb", why)


def without_keys(settings: Any) -> Any:
    """A copy of decoded JSON that may be shown."""
    if isinstance(settings, list):
        return [without_keys(each) for each in settings]
    if isinstance(settings, dict):
        return {
            key: REDACTED if key == "keyData" and value else without_keys(value)
            for key, value in settings.items()
        }
    return settings


def decoded(data: str) -> bytes:
    """Raises ValueError. Like Go, it takes the line breaks that `base64` prints."""
    return base64.b64decode("".join(data.split()), validate=True)


def extenders_faults(extenders: list[Extender], path: str) -> Iterator[FieldError]:
    if len(extenders) > _MOST_EXTENDERS:
        yield FieldError(path, f"has more than {_MOST_EXTENDERS} extenders; remove some")
    managed: set[str] = set()
    for index, extender in enumerate(extenders):
        here = f"{path}[{index}]"
        yield from _extender_faults(extender, here)
        if extender.bind_verb and any(each.bind_verb for each in extenders[:index]):
            yield FieldError(f"{here}.bindVerb", "only one extender may bind; keep one bindVerb")
        for place, resource in enumerate(extender.managed_resources or ()):
            entry, name = f"{here}.managedResources[{place}]", resource.name
            if not _EXTENDED_RESOURCE.fullmatch(name) or "kubernetes.io/" in name:
                yield FieldError(
                    f"{entry}.name", "write an extended resource, like example.com/foo"
                )
            elif name in managed:
                yield FieldError(f"{entry}.name", "is listed twice among the extenders; keep one")
            managed.add(name)


def _extender_faults(extender: Extender, path: str) -> Iterator[FieldError]:
    if not URL.fullmatch(extender.url_prefix):
        why = "write it like https://host:port/path, with no user, password or query"
        yield FieldError(f"{path}.urlPrefix", why)
    for key, verb in extender.verbs.items():
        if not VERB.fullmatch(verb):
            yield FieldError(f"{path}.{key}", "write a path with no space or query, like filter")
    if extender.prioritize_verb and not extender.weight:
        yield FieldError(f"{path}.weight", "must be 1 or more with a prioritizeVerb")
    try:
        if not 0 < extender.timeout_seconds <= LONGEST_TIMEOUT_SECONDS:
            yield FieldError(f"{path}.httpTimeout", "must be above 0, and 5m at most")
    except ValueError as error:
        yield FieldError(f"{path}.httpTimeout", str(error))
    if extender.tls_config:
        yield from _tls_faults(extender.tls_config, f"{path}.tlsConfig")


def _tls_faults(tls: TlsConfig, path: str) -> Iterator[FieldError]:
    has = {part: any(source) for part, source in tls.sources.items()}
    if has["cert"] != has["key"]:
        yield FieldError(
            path, "a client certificate needs both a cert and a key; give both or neither"
        )
    if has["ca"] and tls.insecure:
        yield FieldError(f"{path}.insecure", "contradicts the CA; keep one")
    for part, (data, file) in tls.sources.items():
        if "-----" in file:
            yield FieldError(f"{path}.{part}File", f"takes a path; put base64 of PEM in {part}Data")
        try:
            decoded(data)
        except ValueError:
            yield FieldError(f"{path}.{part}Data", "is not base64; write what `base64 FILE` prints")
