"""The ssh plugin lets a Job's pods log in to each other without a password."""

from base64 import b64encode

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from pydantic import Field

from maar.api import kinds
from maar.api.children.base import JobPlugin, PluginObject, data_faults
from maar.api.children.draft import PodDraft
from maar.api.children.flags import Flags, Name, Port
from maar.api.children.names import Hosts
from maar.api.faults import Fault
from maar.api.kinds import Object

_ROOT_PATH = "/root/.ssh"
_FILES = ("id_rsa", "id_rsa.pub", "authorized_keys", "config")
_PREAMBLE = "StrictHostKeyChecking no\nUserKnownHostsFile /dev/null\n"
_HOST_BLOCK = "Host {hostname}\n  HostName {address}\n  Port {port}\n"
_LONGEST_KEY = 16 * 1024
# Left free in the Secret for a private key and two copies of the public one.
_ROOM_FOR_KEYS = 3 * _LONGEST_KEY


class SshFlags(Flags):
    ssh_key_file_path: Name = _ROOT_PATH
    ssh_private_key: str = Field("", max_length=_LONGEST_KEY, repr=False)
    ssh_public_key: str = Field("", max_length=_LONGEST_KEY)
    ssh_port: Port = 22


class Ssh(JobPlugin[SshFlags]):
    NAME = "ssh"
    flags_type = SshFlags

    def change(self, pod: PodDraft) -> None:
        path = self.flags.ssh_key_file_path
        secret = {
            "secretName": self._secret_name,
            "items": [{"key": file, "path": f".ssh/{file}"} for file in _FILES],
            # The files belong to root, so any other user needs them readable by all.
            "defaultMode": 0o600 if path.rstrip("/") == _ROOT_PATH else 0o644,
        }
        volume = pod.add_volume("ssh", {"secret": secret})
        pod.mount(pod.all_containers, volume, path, subPath=".ssh")

    def objects(self) -> list[PluginObject]:
        return [PluginObject(self.job, kinds.SECRET, self._secret_name, self._secret, self._config)]

    def faults(self) -> list[Fault]:
        block = len(_HOST_BLOCK.format(hostname="", address="", port=self.flags.ssh_port))
        size = _ROOM_FOR_KEYS + len(_PREAMBLE)
        for hosts in self._all_hosts():
            count = hosts.count
            size += count * block + hosts.hostnames_length(count) + hosts.addresses_length(count)
        return self._key_faults() + data_faults(kinds.SECRET, size, path=self.path)

    def _key_faults(self) -> list[Fault]:
        private, public = self.flags.ssh_private_key, self.flags.ssh_public_key
        if public and not private:
            message = "--ssh-public-key needs --ssh-private-key: give both, or neither for new keys"
        elif private and not (public or _public_half(private)):
            message = (
                "--ssh-private-key is not a PEM or OpenSSH key without a passphrase:"
                " give the key's whole text, with its line breaks"
            )
        else:
            return []
        return [Fault(self.path, message)]

    @property
    def _secret_name(self) -> str:
        return f"{self.job.metadata.name}-ssh"

    def _all_hosts(self) -> list[Hosts]:
        return [Hosts.of(self.job, task) for task in self.job.spec.tasks]

    def _secret(self) -> Object:
        private, public = self.flags.ssh_private_key, self.flags.ssh_public_key
        if not private:
            private, public = _new_private_key(), ""
        public = public or _public_half(private)
        # OpenSSH refuses a key with Windows' line breaks, or without the last one.
        private = "".join(f"{line}\n" for line in private.splitlines())
        files = {"id_rsa": private, "id_rsa.pub": public, "authorized_keys": public}
        return {"data": {name: _encoded(text) for name, text in files.items()} | self._config()}

    def _config(self) -> dict[str, str]:
        port = self.flags.ssh_port
        blocks = (
            _HOST_BLOCK.format(hostname=hosts.hostname(i), address=hosts.address(i), port=port)
            for hosts in self._all_hosts()
            for i in range(hosts.count)
        )
        return {"config": _encoded(_PREAMBLE + "".join(blocks))}


def _new_private_key() -> str:
    key = rsa.generate_private_key(public_exponent=65537, key_size=2048)
    pkcs1 = serialization.PrivateFormat.TraditionalOpenSSL
    return key.private_bytes(
        serialization.Encoding.PEM, pkcs1, serialization.NoEncryption()
    ).decode()


def _public_half(private_key: str) -> str:
    """As a line of `authorized_keys`, or nothing if the key cannot be read."""
    is_openssh = "BEGIN OPENSSH" in private_key
    load = serialization.load_ssh_private_key if is_openssh else serialization.load_pem_private_key
    try:
        # The key signs nothing here, and checking a large one takes seconds.
        key = load(private_key.encode(), None, unsafe_skip_rsa_key_validation=True)
        line = key.public_key().public_bytes(
            serialization.Encoding.OpenSSH, serialization.PublicFormat.OpenSSH
        )
    except (ValueError, TypeError, UnsupportedAlgorithm):
        return ""
    return line.decode() + "\n"


def _encoded(text: str) -> str:
    return b64encode(text.encode()).decode()
