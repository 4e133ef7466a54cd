from base64 import b64decode

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ed25519

from tests.support.rendering import (
    container_of,
    faults_in,
    job_of,
    objects_of,
    pod_of,
    task_with,
)


def ssh_files(job):
    data = objects_of(job)["Secret/train-ssh"]["data"]
    return {name: b64decode(text).decode() for name, text in data.items()}


def public_line(key):
    openssh = (serialization.Encoding.OpenSSH, serialization.PublicFormat.OpenSSH)
    return key.public_key().public_bytes(*openssh).decode() + "\n"


@pytest.mark.parametrize(
    ("flags", "path", "mode"),
    [([], "/root/.ssh", 0o600), (["--ssh-key-file-path=/home/u/.ssh"], "/home/u/.ssh", 0o644)],
)
def test_ssh_mounts_its_files_in_every_container(flags, path, mode):
    job = job_of({"ssh": flags}, task_with("worker", initContainers=[{"name": "init"}]))
    files = ("id_rsa", "id_rsa.pub", "authorized_keys", "config")
    items = [{"key": name, "path": f".ssh/{name}"} for name in files]
    secret = {"secretName": "train-ssh", "items": items, "defaultMode": mode}
    spec = pod_of(job, "worker")["spec"]
    assert spec["volumes"] == [{"name": "train-ssh", "secret": secret}]
    mount = {"name": "train-ssh", "mountPath": path, "subPath": ".ssh"}
    containers = spec["containers"] + spec["initContainers"]
    assert [each["volumeMounts"] for each in containers] == [[mount]] * 2


def test_a_plugins_mount_gives_way_to_the_templates():
    own = [{"name": "keys", "mountPath": "/root/.ssh/"}]
    job = job_of({"ssh": []}, task_with("worker", container={"volumeMounts": own}))
    assert container_of(job, "worker")["volumeMounts"] == own


def test_ssh_makes_a_new_key_pair_and_a_block_for_each_host():
    job = job_of({"ssh": ["--ssh-port=2022"]}, task_with("boss", 3, hostname="boss"), worker=1)
    files = ssh_files(job)
    key = serialization.load_pem_private_key(files["id_rsa"].encode(), None)
    assert "BEGIN RSA PRIVATE" in files["id_rsa"]
    assert key.key_size == 2048
    assert files["id_rsa.pub"] == files["authorized_keys"] == public_line(key)
    assert files["id_rsa"] != ssh_files(job)["id_rsa"]
    assert files["config"].splitlines() == [
        "StrictHostKeyChecking no",
        "UserKnownHostsFile /dev/null",
        *("Host boss", "  HostName boss.train", "  Port 2022"),
        *("Host train-worker-0", "  HostName train-worker-0.train", "  Port 2022"),
    ]


@pytest.mark.parametrize(
    "as_pasted",
    [str, str.strip, lambda text: text.replace("\n", "\r\n"), lambda text: f"\n{text}  "],
    ids=["whole", "without its last line break", "from Windows", "among blanks"],
)
def test_ssh_takes_a_users_key_and_works_out_its_public_half(as_pasted):
    key = ed25519.Ed25519PrivateKey.generate()
    text = key.private_bytes(
        serialization.Encoding.PEM,
        serialization.PrivateFormat.OpenSSH,
        serialization.NoEncryption(),
    ).decode()
    job = job_of({"ssh": [f"--ssh-private-key={as_pasted(text)}"]}, worker=1)
    assert faults_in(job) == []
    assert (ssh_files(job)["id_rsa"], ssh_files(job)["authorized_keys"]) == (text, public_line(key))


def test_ssh_keeps_a_given_public_key():
    job = job_of({"ssh": ["--ssh-private-key=private", "--ssh-public-key=public"]}, worker=1)
    assert ssh_files(job)["id_rsa.pub"] == ssh_files(job)["authorized_keys"] == "public"
