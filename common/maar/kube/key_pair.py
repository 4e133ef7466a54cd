"""Gives OpenSSL a certificate and its key, which Python lets it read only from a file."""

import os
import ssl


def load_key_pair(tls: ssl.SSLContext, certificate: bytes, key: bytes) -> None:
    """Both are PEM. An encrypted key is an SSLError: with no password, OpenSSL would prompt."""
    pem = certificate + b"\n" + key
    if hasattr(os, "memfd_create") and os.access("/proc/self/fd", os.X_OK):
        # The key reaches no disk, and no directory need be writable.
        with os.fdopen(os.memfd_create("key-pair"), "wb", buffering=0) as memory:
            memory.write(pem)
            tls.load_cert_chain(f"/proc/self/fd/{memory.fileno()}", password="")
        return
    from tempfile import NamedTemporaryFile  # It is slow to import.

    with NamedTemporaryFile(buffering=0) as file:
        file.write(pem)
        tls.load_cert_chain(file.name, password="")
