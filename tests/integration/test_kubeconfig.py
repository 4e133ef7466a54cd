"""A kubeconfig means to Maar what it means to kubectl, which each test asks too."""

import json
import logging
from base64 import b64encode
from contextlib import closing
from urllib.parse import urlsplit

import pytest
import yaml
from typer.testing import CliRunner

from maar.api import kinds
from maar.cli.main import app
from maar.kube.credentials import CredentialsError, load_credentials
from maar.local.children import LOOPBACK
from maar.local.errors import LocalClusterError
from maar.local.kube import Kube
from tests.support.forward_proxy import forward_proxy

WHO_AM_I = kinds.Kind("authentication.k8s.io/v1", "SelfSubjectReview", "selfsubjectreviews", False)
SCHEMES = ["http", "https", "socks5"]
# Only the proxy knows this name.
HIDDEN = "api.maar.invalid"


def kubeconfig(plane, folder, *, cluster=None, user=None):
    config = yaml.safe_load(plane.kubeconfig.read_text())
    config["clusters"][0]["cluster"] |= cluster or {}
    config["users"][0]["user"] |= user or {}
    path = folder / "kubeconfig"
    path.write_text(yaml.safe_dump(config))
    return path


def hidden(plane):
    return {"server": plane.server.replace(LOOPBACK, HIDDEN), "tls-server-name": LOOPBACK}


def user_of(plane, path):
    with closing(Kube(path, plane.tools, cache=plane.state)) as kube:
        ours = kube.create(WHO_AM_I, {})["status"]["userInfo"]
        assert ours == json.loads(kube.kubectl("auth", "whoami", "-ojson"))["status"]["userInfo"]
    return ours


def list_queues(path):
    return CliRunner().invoke(app, ["queue", "list", f"--kubeconfig={path}"])


@pytest.mark.parametrize("scheme", SCHEMES)
def test_the_clusters_proxy_carries_the_requests(cluster, tmp_path, scheme):
    with forward_proxy(cluster, scheme) as proxy:
        path = kubeconfig(cluster, tmp_path, cluster=hidden(cluster) | {"proxy-url": proxy.url()})
        assert user_of(cluster, path)["username"] == "admin"
        assert set(proxy.asked) == {f"{HIDDEN}:{urlsplit(cluster.server).port}"}


@pytest.mark.parametrize("scheme", SCHEMES)
def test_the_servers_certificate_is_checked_through_a_proxy(cluster, tmp_path, scheme):
    with forward_proxy(cluster, scheme) as proxy:
        wrong = {"proxy-url": proxy.url(), "tls-server-name": HIDDEN}
        result = list_queues(kubeconfig(cluster, tmp_path, cluster=wrong))
    assert result.exit_code == 1
    assert "certificate is not valid for" in result.stderr


def test_a_command_takes_its_proxy_from_the_environment(cluster, tmp_path, monkeypatch):
    with forward_proxy(cluster, "http") as proxy:
        monkeypatch.setenv("HTTPS_PROXY", proxy.url())
        monkeypatch.setenv("NO_PROXY", "10.0.0.0/8")
        assert "default" in list_queues(cluster.kubeconfig).stdout
        assert not proxy.asked
        assert (
            "default" in list_queues(kubeconfig(cluster, tmp_path, cluster=hidden(cluster))).stdout
        )
        assert proxy.asked


@pytest.mark.parametrize("scheme", SCHEMES)
def test_a_proxy_that_fails_is_named_without_its_password(cluster, tmp_path, caplog, scheme):
    caplog.set_level(logging.NOTSET)
    with forward_proxy(cluster, scheme) as proxy:
        path = kubeconfig(cluster, tmp_path, cluster={"proxy-url": proxy.url("wrong-hush")})
        refused = list_queues(path)
    for result in (refused, list_queues(path)):
        assert result.exit_code == 1
        assert f"the proxy {scheme}://{LOOPBACK}:{proxy.port}" in result.stderr
        for secret in ("hush", b64encode(b"ann:wrong-hush").decode()):
            assert secret not in result.output + caplog.text


def test_the_user_is_the_impersonated_one(cluster, tmp_path):
    extra = {"example.com/a b%": ["one", "two"], "scopes": ["é"]}
    user = {"as": "bea", "as-uid": "7", "as-groups": ["lab", "ops"], "as-user-extra": extra}
    path = kubeconfig(cluster, tmp_path, user=user)
    groups = ["lab", "ops", "system:authenticated"]
    assert user_of(cluster, path) == {
        "username": "bea",
        "uid": "7",
        "groups": groups,
        "extra": extra,
    }
    assert 'User "bea" cannot' in list_queues(path).stderr


def test_groups_without_a_user_are_refused(cluster, tmp_path):
    path = kubeconfig(cluster, tmp_path, user={"as-groups": ["lab"]})
    with pytest.raises(CredentialsError, match="needs `as`"):
        load_credentials(path)
    with pytest.raises(LocalClusterError, match="without impersonating a user"):
        cluster.kube.kubectl("auth", "whoami", f"--kubeconfig={path}")
