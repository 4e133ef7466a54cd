"""The guard on calls to outside servers."""

import asyncio
import gzip
import threading
import tracemalloc
from contextlib import aclosing

import pytest

from maar.kube.allowlist import AllowListClient, ExternalCallError
from tests.support.extenders import Raw, Server


@pytest.fixture
def server():
    with Server() as server:
        yield server


def call(server, *paths, **options):
    async def calls():
        async with aclosing(AllowListClient([server.url])) as external:
            given = {"timeout_seconds": 60, "json": b"{}"} | options
            return [await external.call("POST", server.url + path, **given) for path in paths]

    return asyncio.run(calls())


@pytest.mark.parametrize(
    "url", ["https://a.test/x", "https://A.test:443/x/", "https://a.test/x/y", "http://b.test:81/z"]
)
def test_a_url_at_or_below_an_allowed_one_passes(url):
    assert (
        AllowListClient(["https://a.test/x/", "http://b.test:81"]).check(url).host.endswith(".test")
    )


@pytest.mark.parametrize(
    "url",
    [
        "http://a.test/x",
        "https://a.test:444/x",
        "https://a.test.b.test/x",
        "https://a.test@b.test/x",
        "https://user:secret@a.test/x",
        "https://a.test/xy",
        "https://a.test/",
        "https://a.test/x/../y",
        "https://a.test/x/%2e%2e/y",
        "https://a.test/x/..%2fy",
        "https://a.test/x/%252e%252e/y",
        "https://a.test/x/..;/y",
        "https://a.test/x/..\\y",
        "https://a.test/x?secret",
        "https://a.test/x\n",
        "https://a.test:secret/x",
        "a.test/x",
    ],
)
def test_any_other_url_is_refused(url):
    with pytest.raises(ExternalCallError) as refusal:
        AllowListClient(["https://a.test/x"]).check(url)
    assert "secret" not in str(refusal.value)


def test_files_are_read_only_in_an_allowed_folder(tmp_path):
    (folder := tmp_path / "tls").mkdir()
    (tmp_path / "tls-token").write_text("secret")
    (folder / "..data").write_text("pem")
    (folder / "key").symlink_to("..data")
    (folder / "link").symlink_to(tmp_path / "tls-token")
    external = AllowListClient([folder.as_uri()])
    assert external.read(f"{folder}/key") == b"pem"
    for path in ("tls-token", "tls/link", "tls/../tls-token", "absent"):
        with pytest.raises(ExternalCallError, match="is not allowed"):
            external.read(f"{tmp_path}/{path}")
    with pytest.raises(ExternalCallError, match="is missing"):
        external.read(f"{folder}/absent")


def test_no_redirect_is_followed(server):
    server.routes = {"/a": lambda _: Raw(status=307, headers=[("Location", "/b")])}
    with pytest.raises(ExternalCallError, match="no redirect"):
        call(server, "/a")
    assert [request.path for request in server.requests] == ["/a"]


def test_no_proxy_netrc_or_cookie_is_used(server, tmp_path, monkeypatch):
    (tmp_path / "netrc").write_text("default login me password secret")
    server.routes = {"/a": lambda _: Raw(headers=[("Set-Cookie", "a=b")])}
    # A usual cookie jar, too, takes none from an address.
    server.url = f"http://localhost:{server.server_port}"
    with Server() as proxy:
        monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
        monkeypatch.setenv("http_proxy", proxy.url)
        monkeypatch.setenv("no_proxy", "")
        call(server, "/a", "/a")
    assert proxy.requests == []
    assert {"Authorization", "Cookie"}.isdisjoint(server.requests[1].headers)


def test_a_reply_is_bounded_after_decompression(server):
    packed = [("Content-Encoding", "gzip")]
    large = gzip.compress(bytes(64 << 20), 1)
    server.routes = {
        "/small": lambda _: Raw(gzip.compress(b"hello"), headers=packed),
        "/large": lambda _: Raw(large, headers=packed),
        "/plain": lambda _: Raw(bytes(2 << 20)),
    }
    assert call(server, "/small") == [(200, b"hello")]
    tracemalloc.start()
    try:
        for path in ("/large", "/plain"):
            with pytest.raises(ExternalCallError, match="exceeds 1 MiB"):
                call(server, path, largest_bytes=1 << 20)
        assert tracemalloc.get_traced_memory()[1] < 24 << 20
    finally:
        tracemalloc.stop()


def test_a_silent_server_is_given_up_on(server):
    over = threading.Event()
    server.routes = {"/a": lambda _: over.wait(60)}
    with pytest.raises(ExternalCallError, match=r"no answer within 0\.05s"):
        call(server, "/a", timeout_seconds=0.05)
    over.set()
