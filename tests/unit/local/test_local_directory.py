import pytest
import yaml

from maar.local.identity import Authority, sole_local_server
from maar.local.ownership import claim

SERVER = "https://127.0.0.1:6443"


def as_written(config):
    return config


def with_another_namespace(config):
    config["contexts"][0]["context"]["namespace"] = "team"
    return config


def with_another_cluster(config):
    config["clusters"].append({"name": "production", "cluster": {"server": "https://a.invalid"}})
    return config


@pytest.mark.parametrize(
    ("edit", "server"),
    [(as_written, SERVER), (with_another_namespace, SERVER), (with_another_cluster, None)],
)
def test_a_kubeconfig_is_ours_until_it_names_another_cluster(tmp_path, edit, server):
    config = yaml.safe_load(Authority().kubeconfig(SERVER, {"token": "a"}))
    (tmp_path / "kubeconfig").write_text(yaml.safe_dump(edit(config)))
    assert sole_local_server(tmp_path / "kubeconfig") == server


@pytest.mark.parametrize("content", [b"", b"\xff\x00", b"a: [", b"clusters: 3", b"- a"])
def test_no_other_file_is_ours(tmp_path, content):
    (tmp_path / "kubeconfig").write_bytes(content)
    assert sole_local_server(tmp_path / "kubeconfig") is None


def test_a_claim_ends_with_its_directory_even_if_a_successor_comes_at_once(tmp_path):
    first = claim(tmp_path)
    assert first()
    for path in tmp_path.iterdir():
        path.unlink()
    second = claim(tmp_path)
    assert (first(), second()) == (False, True)
