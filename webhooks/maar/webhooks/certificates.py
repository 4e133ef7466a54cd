"""The webhook's certificates, and the steps that renew them without a failed handshake.

    serving A, trusting A  ->  serving A, trusting A and B  ->  serving B, trusting A and B
                                                           ->  serving B, trusting B

A supplied certificate takes the same steps. Each of Maar's own CAs signs one certificate,
and then its key is dropped.
"""

import ipaddress
import ssl
from base64 import b64decode, b64encode
from collections.abc import Iterable, Mapping, Set
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Self

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.asymmetric.types import PrivateKeyTypes
from cryptography.hazmat.primitives.serialization import (
    Encoding,
    NoEncryption,
    PrivateFormat,
    load_pem_private_key,
)
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from maar.kube.key_pair import load_key_pair

LIFE = timedelta(days=365)
SETTLE_SECONDS = 10
"""How long every API server gets to load a new CA before its certificate is served."""
RETIRE_SECONDS = 600
"""How long every replica gets to change certificate before the old CA is dropped."""
_CLOCK_SKEW = timedelta(hours=1)
_CA_PREFIX = "maar-webhook-ca-"


@dataclass(frozen=True, slots=True)
class KeyPair:
    certificate: x509.Certificate
    key_pem: bytes = field(repr=False)
    intermediates: tuple[x509.Certificate, ...] = ()

    @classmethod
    def parse(cls, chain_pem: bytes, key_pem: bytes) -> Self:
        certificate, *intermediates = x509.load_pem_x509_certificates(chain_pem)
        try:
            key = load_pem_private_key(key_pem, None)
            if key.public_key() != certificate.public_key():
                raise ValueError("the key is not the certificate's")
        except (TypeError, UnsupportedAlgorithm) as error:
            raise ValueError("the key is encrypted, or of an unknown kind") from error
        return cls(certificate, _key_pem(key), tuple(intermediates))

    def load_into(self, tls: ssl.SSLContext) -> None:
        load_key_pair(tls, self.certificate_pem, self.key_pem)

    @property
    def certificate_pem(self) -> bytes:
        return _pem((self.certificate, *self.intermediates))

    @property
    def is_supplied(self) -> bool:
        return not self.certificate.issuer.rfc4514_string().startswith(f"CN={_CA_PREFIX}")

    @property
    def names(self) -> set[x509.GeneralName]:
        values = (extension.value for extension in self.certificate.extensions)
        return {n for each in values if isinstance(each, x509.SubjectAlternativeName) for n in each}

    def is_due(self, now: datetime) -> bool:
        start, end = self.certificate.not_valid_before_utc, self.certificate.not_valid_after_utc
        return now >= start + (end - start) * 2 / 3

    def has_expired(self, now: datetime) -> bool:
        return now >= self.certificate.not_valid_after_utc


@dataclass(frozen=True, slots=True)
class Certificates:
    authorities: tuple[x509.Certificate, ...]
    serving: KeyPair
    upcoming: KeyPair | None = None
    """Takes over once the API server trusts its CA."""

    @classmethod
    def from_secret(cls, data: Mapping[str, str]) -> Self | None:
        """None when the Secret's data is empty or damaged."""
        try:
            files = {name: b64decode(content) for name, content in data.items()}
            return cls(
                tuple(x509.load_pem_x509_certificates(files["ca.crt"])),
                KeyPair.parse(files["tls.crt"], files["tls.key"]),
                KeyPair.parse(files["next.crt"], files["next.key"])
                if "next.crt" in files
                else None,
            )
        except (KeyError, ValueError):
            return None

    def written_over(self, data: Mapping[str, str]) -> dict[str, str]:
        """A Secret's new data. Other keys stay: a newer Maar may have left them."""
        others = {key: data[key] for key in data.keys() - {"next.crt", "next.key"}}
        return others | self.as_secret()

    def as_secret(self) -> dict[str, str]:
        files = {"tls.crt": self.serving.certificate_pem, "tls.key": self.serving.key_pem}
        if self.upcoming:
            files |= {"next.crt": self.upcoming.certificate_pem, "next.key": self.upcoming.key_pem}
        encoded = {name: b64encode(content).decode() for name, content in files.items()}
        return encoded | {"ca.crt": self.ca_bundle}

    @property
    def ca_bundle(self) -> str:
        """In base64, as a webhook configuration holds it."""
        return b64encode(_pem(self.authorities)).decode()


def subject_name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host)


def renewed(
    current: Certificates | None,
    names: Set[x509.GeneralName],
    *,
    now: datetime,
    steady_seconds: float,
) -> Certificates:
    """One step on. `current` has been published for `steady_seconds`."""
    if current is None or current.serving.has_expired(now):
        return _issue(names, now)
    newest = current.upcoming or current.serving
    if newest.is_supplied:
        return _towards(_issue(names, now), current, steady_seconds)
    if newest.is_due(now) or not names <= newest.names:
        # The old names stay, or replicas with different flags would renew for ever.
        return _towards(_issue(newest.names | names, now), current, steady_seconds)
    issuers = (ca for ca in current.authorities if ca.subject == newest.certificate.issuer)
    return _towards(Certificates(tuple(issuers), newest), current, steady_seconds)


def followed(
    current: Certificates | None, supplied: Certificates, *, now: datetime, steady_seconds: float
) -> Certificates:
    """One step on, when someone else does the renewing."""
    if current is None or current.serving.has_expired(now):
        return supplied
    return _towards(supplied, current, steady_seconds)


def _towards(goal: Certificates, current: Certificates, steady_seconds: float) -> Certificates:
    authorities = tuple(dict.fromkeys((*current.authorities, *goal.authorities)))
    upcoming = None if goal.serving == current.serving else goal.serving
    announced = Certificates(authorities, current.serving, upcoming)
    if announced != current:
        return announced
    if upcoming:
        return Certificates(authorities, upcoming) if steady_seconds >= SETTLE_SECONDS else current
    return goal if steady_seconds >= RETIRE_SECONDS and goal.authorities else current


def _issue(names: Set[x509.GeneralName], now: datetime) -> Certificates:
    ca_key, key = ec.generate_private_key(ec.SECP256R1()), ec.generate_private_key(ec.SECP256R1())
    # Each CA has a name of its own, so that a verifier never tries the wrong one.
    ca_name = _name(f"{_CA_PREFIX}{x509.random_serial_number():x}")
    issued = (
        x509.CertificateBuilder()
        .issuer_name(ca_name)
        .not_valid_before(now - _CLOCK_SKEW)
        .not_valid_after(now + LIFE)
        .add_extension(
            x509.AuthorityKeyIdentifier.from_issuer_public_key(ca_key.public_key()), False
        )
    )
    signs_certificates = x509.KeyUsage(False, False, False, False, False, True, False, False, False)
    authority = (
        issued.subject_name(ca_name)
        .public_key(ca_key.public_key())
        .serial_number(x509.random_serial_number())
        .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
        .add_extension(signs_certificates, critical=True)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(ca_key.public_key()), False)
        .sign(ca_key, hashes.SHA256())
    )
    certificate = (
        issued.subject_name(_name("maar-webhook"))
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .add_extension(x509.SubjectAlternativeName(sorted(names, key=repr)), critical=False)
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
        .sign(ca_key, hashes.SHA256())
    )
    return Certificates((authority,), KeyPair(certificate, _key_pem(key)))


def _pem(certificates: Iterable[x509.Certificate]) -> bytes:
    return b"".join(each.public_bytes(Encoding.PEM) for each in certificates)


def _key_pem(key: PrivateKeyTypes) -> bytes:
    return key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())


def _name(common_name: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, common_name)])
