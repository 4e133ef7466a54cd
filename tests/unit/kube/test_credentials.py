import json
import os
import sys
from base64 import b64decode

import pytest
import yaml

from maar.kube.credentials import CredentialsError, load_credentials
from maar.kube.kubeconfig import read_kubeconfig
from maar.kube.plain_kubeconfig import read_plain_kubeconfig
from maar.local.identity import Authority

KUBECONFIG = """\
current-context: one
contexts: [{name: one, context: {cluster: one, user: one}}]
clusters: [{name: one, cluster: {server: "https://127.0.0.1:1/", tls-server-name: api}}]
users:
- name: one
  user: {token: hush}
"""


def load(tmp_path, content):
    path = tmp_path / "kubeconfig"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return load_credentials(path)


@pytest.mark.parametrize(
    "content",
    [
        pytest.param(KUBECONFIG, id="plain"),
        pytest.param("\N{BYTE ORDER MARK}" + KUBECONFIG.replace("\n", "\r\n"), id="from Notepad"),
        pytest.param(KUBECONFIG.encode("utf-16"), id="from PowerShell"),
        pytest.param(json.dumps(yaml.safe_load(KUBECONFIG), indent="\t"), id="JSON with tabs"),
    ],
)
def test_a_kubeconfig_gives_the_server_and_a_token_that_is_never_shown(tmp_path, content):
    credentials = load(tmp_path, content)
    assert (credentials.server, credentials.server_name) == ("https://127.0.0.1:1", "api")
    assert credentials.headers == (("Authorization", "Bearer hush"),)
    assert credentials.tls.check_hostname
    assert "hush" not in repr(credentials)


def test_an_exec_plugin_supplies_the_token(tmp_path):
    version = "client.authentication.k8s.io/v1"
    reply = {"apiVersion": version, "kind": "ExecCredential", "status": {"token": "fresh"}}
    arguments = ["-c", f"print({json.dumps(reply)!r})"]
    user = {"exec": {"apiVersion": version, "command": sys.executable, "args": arguments}}
    credentials = load(tmp_path, KUBECONFIG.replace("{token: hush}", json.dumps(user)))
    assert credentials.headers == (("Authorization", "Bearer fresh"),)


def test_an_exec_plugin_that_fails_is_an_error_and_not_an_anonymous_login(tmp_path, caplog):
    plugin = {"command": sys.executable, "args": ["-c", "raise SystemExit(7)"]}
    user = {"exec": {"apiVersion": "client.authentication.k8s.io/v1", **plugin}}
    with pytest.raises(CredentialsError, match=r"its login command failed: .* returned 7"):
        load(tmp_path, KUBECONFIG.replace("{token: hush}", json.dumps(user)))
    assert not caplog.records


BROKEN = {
    "empty": "",
    "a bare token": "hush",
    "a list": "- hush",
    "not YAML": KUBECONFIG.replace("hush}", "hush"),
    "an unknown context": KUBECONFIG.replace("current-context: one", "current-context: two"),
    "no server": KUBECONFIG.replace("server: ", "sever: "),
    "a misshapen user": KUBECONFIG.replace("{token: hush}", "5"),
    "a misshapen list": KUBECONFIG.replace("- name: one", "- 5\n- name: one"),
    "a misspelt user": KUBECONFIG.replace("  user: {", "  usr: {"),
    "a spoilt CA": KUBECONFIG.replace("tls-server-name: api", "certificate-authority-data: aHVo"),
}


@pytest.mark.parametrize("content", BROKEN.values(), ids=BROKEN)
def test_a_broken_kubeconfig_is_named_and_not_quoted(tmp_path, content):
    with pytest.raises(CredentialsError, match=f"cannot use {tmp_path}/kubeconfig") as error:
        load(tmp_path, content)
    assert "hush" not in str(error.value)


@pytest.mark.parametrize(
    ("old", "new", "named"),
    [
        ("token: hush", "token: hush, as-uid: '7'", "needs `as`"),
        ("token: hush", "token: hush, as: a, as-groups: lab", "as-groups"),
        ("token: hush", 'token: hush, as: "a\\nb"', "control character"),
        ("tls-server-name: api", "proxy-url: 'ftp://a:hush@127.0.0.1:2'", "`proxy-url`"),
        ("tls-server-name: api", "proxy-url: 'http://a:hush'", "`proxy-url`"),
        ("127.0.0.1:1", "127.0.0.1:hush", "`server` is no URL"),
        ("https://127", "127", "`server` with https://"),
    ],
)
def test_a_field_that_cannot_work_is_named(tmp_path, old, new, named):
    with pytest.raises(CredentialsError, match=named) as error:
        load(tmp_path, KUBECONFIG.replace(old, new))
    assert "hush" not in str(error.value)


def test_the_clusters_proxy_wins_over_the_environment_even_for_loopback(tmp_path, monkeypatch):
    monkeypatch.setenv("HTTPS_PROXY", "other")
    monkeypatch.setenv("NO_PROXY", "*")
    given = KUBECONFIG.replace("tls-server-name: api", "proxy-url: 'socks5://a:hush@jump'")
    credentials = load(tmp_path, given)
    assert (str(credentials.proxy), credentials.proxy.password) == ("socks5://jump:1080", "hush")
    assert "hush" not in repr(credentials)


def test_a_context_needs_no_user(tmp_path):
    content = KUBECONFIG.replace(", user: one", "").partition("users:")[0]
    assert load(tmp_path, content).headers == ()


@pytest.mark.parametrize("name", ["absent", "."])
def test_a_path_that_is_no_file_is_named(tmp_path, name):
    with pytest.raises(CredentialsError, match=f"cannot use {tmp_path}"):
        load_credentials(tmp_path / name)


def test_the_context_is_the_one_that_kubectl_would_choose(tmp_path, monkeypatch):
    first, second = tmp_path / "first", tmp_path / "second"
    first.write_text(KUBECONFIG)
    second.write_text(KUBECONFIG.replace("one", "two").replace("user: two", "namespace: lab"))
    (tmp_path / "empty").touch()
    monkeypatch.setenv("KUBECONFIG", f"{tmp_path / 'empty'}:{first}:{second}")
    current, chosen = load_credentials(None), load_credentials(None, context="two")
    assert (current.context, current.namespace) == ("one", "default")
    assert (chosen.context, chosen.namespace) == ("two", "lab")
    assert load_credentials(None, chosen).context == "two"
    with pytest.raises(CredentialsError, match='it has no context "three"'):
        load_credentials(None, context="three")


def test_a_reload_keeps_the_tls_context_until_a_certificate_changes(tmp_path):
    path, authority = tmp_path / "kubeconfig", Authority()

    def load(user, old=None):
        path.write_bytes(authority.kubeconfig("https://127.0.0.1:1", user))
        return load_credentials(path, old)

    first = load({"token": "first"})
    second = load({"token": "second"}, first)
    assert (second.tls, second.headers) == (first.tls, (("Authorization", "Bearer second"),))
    ann = load(authority.user("ann", []), second)
    assert ann.tls is not second.tls
    assert load(authority.user("ann", []), ann).tls is not ann.tls


@pytest.mark.parametrize("in_files", [False, True], ids=["inline", "in files beside it"])
@pytest.mark.parametrize("has_token", [False, True], ids=["certificate", "token"])
def test_a_plain_kubeconfig_is_read_as_the_library_reads_it(tmp_path, has_token, in_files):
    authority = Authority()
    user = {"token": "hush"} if has_token else authority.user("ann", [])
    config = yaml.safe_load(authority.kubeconfig("https://127.0.0.1:1", user))
    for entry in (config["clusters"][0]["cluster"], config["users"][0]["user"]):
        for field in [each for each in entry if in_files and each.endswith("-data")]:
            (tmp_path / field).write_bytes(b64decode(entry.pop(field)))
            entry[field.removesuffix("-data")] = field
    path = tmp_path / "kubeconfig"
    path.write_text(yaml.safe_dump(config))
    login = read_plain_kubeconfig(str(path), "")
    assert login == read_kubeconfig(str(path), "")
    assert login.tls.authority == authority.certificate
    assert "hush" not in repr(login)


def test_a_kubeconfig_may_be_a_pipe():
    reading, writing = os.pipe()
    with os.fdopen(writing, "w") as pipe:
        pipe.write(KUBECONFIG)
    with os.fdopen(reading):
        assert load_credentials(f"/dev/fd/{reading}").server == "https://127.0.0.1:1"


@pytest.mark.parametrize("extra", [{}, {"as": "bo"}], ids=["plain", "through the library"])
def test_a_key_without_a_certificate_is_ignored(tmp_path, extra):
    authority = Authority()
    user = {"token": "hush", "client-key-data": authority.user("ann", [])["client-key-data"]}
    credentials = load(tmp_path, authority.kubeconfig("https://127.0.0.1:1", user | extra))
    assert credentials.headers[0] == ("Authorization", "Bearer hush")


def test_an_empty_authority_does_not_trust_the_systems(tmp_path):
    (tmp_path / "ca.crt").touch()
    with pytest.raises(CredentialsError, match=r"ca\.crt is empty"):
        load(tmp_path, KUBECONFIG.replace("tls-server-name: api", "certificate-authority: ca.crt"))


@pytest.mark.parametrize(
    ("host", "server"), [("127.0.0.1", "https://127.0.0.1:6443"), ("::1", "https://[::1]:6443")]
)
def test_a_pod_logs_in_with_its_service_account(tmp_path, monkeypatch, host, server):
    monkeypatch.setattr("maar.kube.credentials._SERVICE_ACCOUNT", tmp_path)
    monkeypatch.delenv("KUBECONFIG", raising=False)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", host)
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", "6443")
    (tmp_path / "ca.crt").write_bytes(Authority().certificate)
    (tmp_path / "namespace").write_text("maar-system")
    with pytest.raises(CredentialsError, match="token"):
        load_credentials(None)
    (tmp_path / "token").write_text("first\n")
    first = load_credentials(None)
    assert (first.server, first.namespace) == (server, "maar-system")
    (tmp_path / "token").write_text("second")
    second = load_credentials(None, first)
    assert (second.tls, second.headers) == (first.tls, (("Authorization", "Bearer second"),))
