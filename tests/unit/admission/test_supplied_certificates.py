from codecs import BOM_UTF8
from datetime import UTC, datetime, timedelta

import pytest
from cryptography.hazmat.primitives.asymmetric import rsa
from cryptography.hazmat.primitives.serialization import BestAvailableEncryption
from cryptography.x509.oid import ExtendedKeyUsageOID
from hypothesis import given, settings
from hypothesis import strategies as st

from maar.webhooks.certificates import (
    RETIRE_SECONDS,
    SETTLE_SECONDS,
    Certificates,
    followed,
    renewed,
    subject_name,
)
from maar.webhooks.supplied import UnusableError, read_supplied
from tests.support.issuers import issue, secret_data, tls_files

HOST = "maar-webhook.maar-system.svc"
NOW = datetime.now(UTC)
CA = issue()
MIDDLE = issue(by=CA)
LEAF = issue(HOST, by=CA)
DEEP = issue(HOST, by=MIDDLE)
ALONE = issue(HOST, key=rsa.generate_private_key(65537, 2048))
GOOD = tls_files(LEAF, ca=CA)


def read(files):
    return read_supplied(secret_data(files), [HOST])


USABLE = {
    "a CA and its certificate": (GOOD, CA),
    "a chain": (tls_files(DEEP, MIDDLE, ca=CA), CA),
    "a chain and no ca.crt": (tls_files(DEEP, MIDDLE), MIDDLE),
    "an empty ca.crt": (GOOD | {"ca.crt": b""}, LEAF),
    "one that signs itself": (tls_files(ALONE, ca=ALONE), ALONE),
    "a wildcard": (tls_files(issue("*.maar-system.svc", by=CA), ca=CA), CA),
}


@pytest.mark.parametrize(("files", "trusted"), USABLE.values(), ids=USABLE)
def test_a_supplied_certificate_is_served_whole_and_its_ca_trusted(files, trusted):
    supplied = read(files)
    assert supplied.serving.certificate_pem == files["tls.crt"]
    assert supplied.authorities == (trusted.certificate,)
    assert Certificates.from_secret(supplied.as_secret()) == supplied


def test_files_saved_on_windows_read_the_same():
    saved = {name: BOM_UTF8 + text.replace(b"\n", b"\r\n").strip() for name, text in GOOD.items()}
    assert read(saved) == read(GOOD)


UNUSABLE = [
    ({}, "tls.crt holds no PEM certificate"),
    (GOOD | {"tls.crt": LEAF.key_pem()}, "tls.crt holds no PEM certificate"),
    (GOOD | {"ca.crt": b"ca.pem"}, "ca.crt holds no PEM certificate"),
    ({"tls.crt": LEAF.pem}, "tls.key is not"),
    (GOOD | {"tls.key": CA.key_pem()}, "tls.key is not"),
    (GOOD | {"tls.key": LEAF.key_pem(BestAvailableEncryption(b"word"))}, "unencrypted"),
    (GOOD | {"ca.crt": issue().pem}, "issuer"),
    (tls_files(DEEP, ca=CA), "issuer"),
    (tls_files(issue("maar-webhook")), f"not valid for '{HOST}'"),
    (tls_files(issue(HOST, days=(-9, -1))), "expired"),
    (tls_files(issue(HOST, days=(1, 9))), "not yet valid"),
    (tls_files(issue(HOST, by=CA, usage=ExtendedKeyUsageOID.CLIENT_AUTH), ca=CA), "purpose"),
    (tls_files(issue(HOST, key=rsa.generate_private_key(65537, 1024))), "KEY_TOO_SMALL"),
]


@pytest.mark.parametrize(("files", "cause"), UNUSABLE, ids=[cause for _, cause in UNUSABLE])
def test_what_the_api_server_would_reject_is_refused_with_the_cause(files, cause):
    with pytest.raises(UnusableError, match=cause):
        read(files)


SOURCES = [None, *(read(files) for files, trusted in USABLE.values() if trusted is not ALONE)]
"""None is the webhook itself. The RSA key is left out, as it is slow to load."""


def step(current, source, steady_seconds):
    if source is None:
        return renewed(current, {subject_name(HOST)}, now=NOW, steady_seconds=steady_seconds)
    return followed(current, source, now=NOW, steady_seconds=steady_seconds)


def assert_verifies(served, trusted):
    read_supplied(served.as_secret() | {"ca.crt": trusted.ca_bundle}, [HOST])


@settings(max_examples=25, derandomize=True, deadline=None)
@given(
    st.lists(
        st.tuples(st.sampled_from(SOURCES), st.sampled_from([0, SETTLE_SECONDS, RETIRE_SECONDS])),
        min_size=1,
        max_size=6,
    )
)
def test_however_the_source_changes_one_step_behind_verifies_and_only_the_last_stays(changes):
    last = changes[-1][0]
    current = step(None, changes[0][0], 0)
    for source, steady_seconds in [*changes, *[(last, RETIRE_SECONDS)] * 3]:
        before, current = current, step(current, source, steady_seconds)
        assert_verifies(before, current)
        assert_verifies(current, before)
    assert len(current.authorities) == 1
    assert current == last if last else not current.serving.is_supplied


def test_an_expired_certificate_gives_way_to_the_supplied_one_at_once():
    later = NOW + timedelta(days=100)
    fresh = read(tls_files(issue(HOST, days=(-1, 200))))
    assert followed(read(GOOD), fresh, now=later, steady_seconds=0) == fresh
