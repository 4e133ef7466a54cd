import os
import ssl
import tempfile
from base64 import b64decode

import pytest
from cryptography.hazmat.primitives import serialization

from maar.kube.key_pair import load_key_pair
from maar.local.identity import Authority


def new_pair():
    user = Authority().user("ann", [])
    return [b64decode(user[f"client-{part}-data"]) for part in ("certificate", "key")]


def load(certificate, key):
    load_key_pair(ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT), certificate, key)


@pytest.mark.parametrize("has_memfd", [True, False], ids=["Linux", "macOS"])
def test_only_a_plain_matching_key_loads_and_none_is_left(tmp_path, monkeypatch, has_memfd):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    if not has_memfd:
        monkeypatch.delattr(os, "memfd_create", raising=False)
    certificate, key = new_pair()
    encrypted = serialization.load_pem_private_key(key, None).private_bytes(
        serialization.Encoding.PEM,
        serialization.PrivateFormat.PKCS8,
        serialization.BestAvailableEncryption(b"hush"),
    )
    load(certificate.strip(), key)
    for wrong in (new_pair()[1], encrypted):
        with pytest.raises(ssl.SSLError):
            load(certificate, wrong)
    assert not list(tmp_path.iterdir())


@pytest.mark.skipif(not hasattr(os, "memfd_create"), reason="needs Linux")
def test_no_directory_need_be_writable(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "absent"))
    load(*new_pair())
