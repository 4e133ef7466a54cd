"""Certificates as someone other than Maar issues them."""

from base64 import b64encode
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from uuid import uuid4

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat
from cryptography.x509.oid import ExtendedKeyUsageOID

from maar.webhooks.certificates import subject_name


@dataclass
class Issued:
    certificate: x509.Certificate
    key: object

    @property
    def pem(self):
        return self.certificate.public_bytes(Encoding.PEM)

    def key_pem(self, encryption=None):
        return self.key.private_bytes(
            Encoding.PEM, PrivateFormat.TraditionalOpenSSL, encryption or NoEncryption()
        )


def issue(host=None, *, by=None, days=(-1, 90), key=None, usage=ExtendedKeyUsageOID.SERVER_AUTH):
    """A server's certificate, or with no host a CA's. It signs itself, unless `by` does."""
    key = key or ec.generate_private_key(ec.SECP256R1())
    name = x509.Name.from_rfc4514_string(f"CN={uuid4().hex}")
    start, end = (datetime.now(UTC) + timedelta(days=each) for each in days)
    issuer = by.certificate.subject if by else name
    builder = x509.CertificateBuilder(
        issuer, name, key.public_key(), x509.random_serial_number(), None, None
    )
    builder = builder.not_valid_before(start).not_valid_after(end)
    builder = builder.add_extension(x509.BasicConstraints(not host, None), critical=True)
    if host:
        signs_and_enciphers = x509.KeyUsage(True, False, True, *[False] * 6)
        builder = builder.add_extension(signs_and_enciphers, critical=True)
        builder = builder.add_extension(x509.SubjectAlternativeName([subject_name(host)]), False)
        builder = builder.add_extension(x509.ExtendedKeyUsage([usage]), False)
    return Issued(builder.sign(by.key if by else key, hashes.SHA256()), key)


def tls_files(leaf, *intermediates, ca=None):
    chain = b"".join(each.pem for each in (leaf, *intermediates))
    return {"tls.crt": chain, "tls.key": leaf.key_pem()} | ({"ca.crt": ca.pem} if ca else {})


def secret_data(files):
    return {name: b64encode(content).decode() for name, content in files.items()}
