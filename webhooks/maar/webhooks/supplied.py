"""A certificate that someone else issues, such as cert-manager, into a Secret of their own."""

import ssl
from base64 import b64decode
from collections.abc import Iterable, Mapping
from contextlib import suppress

from cryptography import x509

from maar.webhooks.certificates import Certificates, KeyPair

_HANDSHAKE_ROUNDS = 3


class UnusableError(Exception):
    """Says why the API server would not accept the certificate. It never quotes the Secret."""


def read_supplied(data: Mapping[str, str], hosts: Iterable[str]) -> Certificates:
    """From a Secret's data. Without `ca.crt`, the end of the chain is what gets trusted."""
    files = {name: b64decode(content) for name, content in data.items()}
    chain = _certificates_in(files, "tls.crt")
    authorities = _certificates_in(files, "ca.crt") if files.get("ca.crt") else chain[-1:]
    try:
        pair = KeyPair.parse(files["tls.crt"], files.get("tls.key", b""))
    except ValueError as error:
        raise UnusableError("tls.key is not the certificate's key, in unencrypted PEM") from error
    supplied = Certificates(tuple(authorities), pair)
    for host in hosts:
        try:
            _shake_hands(supplied, host)
        except ssl.SSLCertVerificationError as error:
            raise UnusableError(f"tls.crt does not verify: {error.verify_message}") from error
        except ssl.SSLError as error:
            raise UnusableError(f"tls.crt cannot be served: {error.reason}") from error
    return supplied


def _certificates_in(files: Mapping[str, bytes], name: str) -> list[x509.Certificate]:
    try:
        return x509.load_pem_x509_certificates(files.get(name, b""))
    except (ValueError, x509.InvalidVersion) as error:
        raise UnusableError(f"{name} holds no PEM certificate") from error


def _shake_hands(certificates: Certificates, host: str) -> None:
    """In memory, so that a bad certificate is found before any request depends on it."""
    server = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    certificates.serving.load_into(server)
    client = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    client.load_verify_locations(cadata=b64decode(certificates.ca_bundle).decode())
    # As the API server does: anything in the bundle ends a chain, and a common name is no host.
    client.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    client.hostname_checks_common_name = False
    up, down = ssl.MemoryBIO(), ssl.MemoryBIO()
    ends = client.wrap_bio(down, up, server_hostname=host), server.wrap_bio(up, down, True)
    for end in ends * _HANDSHAKE_ROUNDS:
        with suppress(ssl.SSLWantReadError):
            end.do_handshake()
