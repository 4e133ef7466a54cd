"""The webhook's certificates, and the steps that renew them without a failed handshake.

    serving A, trusting A  ->  serving A, trusting A and B  ->  serving B, trusting A and B

Each CA signs one certificate, and then its key is dropped.
"""

import ipaddress
from base64 import b64decode, b64encode
from collections.abc import Mapping, Set
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Self

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import (
    Encoding,
    NoEncryption,
    PrivateFormat,
    load_pem_private_key,
)
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

LIFE = timedelta(days=365)
_CLOCK_SKEW = timedelta(hours=1)


@dataclass(frozen=True, slots=True)
class KeyPair:
    certificate: x509.Certificate
    key_pem: bytes = field(repr=False)

    @classmethod
    def parse(cls, certificate_pem: bytes, key_pem: bytes) -> Self:
        certificate = x509.load_pem_x509_certificate(certificate_pem)
        if load_pem_private_key(key_pem, None).public_key() != certificate.public_key():
            raise ValueError("the key is not the certificate's")
        return cls(certificate, key_pem)

    @property
    def certificate_pem(self) -> bytes:
        return self.certificate.public_bytes(Encoding.PEM)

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
        except (KeyError, TypeError, ValueError):
            return None

    def as_secret(self) -> dict[str, str]:
        files = {"tls.crt": self.serving.certificate_pem, "tls.key": self.serving.key_pem}
        if self.upcoming:
            files |= {"next.crt": self.upcoming.certificate_pem, "next.key": self.upcoming.key_pem}
        encoded = {name: b64encode(content).decode() for name, content in files.items()}
        return encoded | {"ca.crt": self.ca_bundle}

    @property
    def ca_bundle(self) -> str:
        """In base64, as a webhook configuration holds it."""
        return b64encode(
            b"".join(ca.public_bytes(Encoding.PEM) for ca in self.authorities)
        ).decode()


def subject_name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host)


def renewed(
    current: Certificates | None, names: Set[x509.GeneralName], *, now: datetime, trusted: bool
) -> Certificates:
    """One step on. `trusted` says that the API server has had time to load `current`'s CAs."""
    if current is None or current.serving.has_expired(now):
        authority, pair = _issue(names, now)
        return Certificates((authority,), pair)
    newest = current.upcoming or current.serving
    if newest.is_due(now) or not names <= newest.names:
        # The old names stay, or replicas with different flags would renew for ever.
        authority, pair = _issue(newest.names | names, now)
        unexpired = (ca for ca in current.authorities if ca.not_valid_after_utc > now)
        return Certificates((*unexpired, authority), current.serving, pair)
    if current.upcoming and trusted:
        return Certificates(current.authorities, current.upcoming)
    return current


def _issue(names: Set[x509.GeneralName], now: datetime) -> tuple[x509.Certificate, KeyPair]:
    ca_key, key = ec.generate_private_key(ec.SECP256R1()), ec.generate_private_key(ec.SECP256R1())
    # Each CA has a name of its own, so that a verifier never tries the wrong one.
    ca_name = _name(f"maar-webhook-ca-{x509.random_serial_number():x}")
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
    key_pem = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    return authority, KeyPair(certificate, key_pem)


def _name(common_name: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, common_name)])
