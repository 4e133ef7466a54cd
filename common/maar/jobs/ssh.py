"""The ssh plugin lets a Job's pods log in to each other without a password.

Its files are a `subPath` mount of a folder: sshd refuses the volume's own root, which anyone may
write to. When a mounted entry of the Secret changes, the kubelet deletes that folder's files under
every running container. So no entry is ever changed, and none depends on the replica counts.
"""

import re
from base64 import b64encode
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import ClassVar

from pydantic import Field

from maar.api import kinds
from maar.api.field_errors import FieldError
from maar.api.kinds import Object
from maar.jobs.base import MOST_DATA_BYTES, JobPlugin, PluginObject
from maar.jobs.draft import PodDraft
from maar.jobs.flags import Name, PluginFlags, Port
from maar.jobs.names import Hosts

_ROOT_PATH = "/root/.ssh"
# Volcano's `config` lists each host that the Job had at first. Pods that mount it may still run,
# so the one for any number of replicas has an entry of its own, which can be added beside it.
_CONFIG = "ssh_config"
_FILES = {name: name for name in ("id_rsa", "id_rsa.pub", "authorized_keys")} | {_CONFIG: "config"}
# A pod's sshd may listen only some seconds after its container has started.
_PREAMBLE = "StrictHostKeyChecking no\nUserKnownHostsFile /dev/null\nConnectionAttempts 10\n"
_LONGEST_KEY = 16 * 1024
# Left free in the Secret for a private key and two copies of the public one.
_ROOM_FOR_KEYS = 3 * _LONGEST_KEY


class SshFlags(PluginFlags):
    RETIRED: ClassVar[Mapping[str, str]] = {
        "no-root": "for another user than root, set --ssh-key-file-path to .ssh in their home"
    }

    ssh_key_file_path: Name = _ROOT_PATH
    ssh_private_key: str = Field("", max_length=_LONGEST_KEY, repr=False)
    ssh_public_key: str = Field("", max_length=_LONGEST_KEY)
    ssh_port: Port | None = None
    """Unless it is given, the image's own settings decide."""


class Ssh(JobPlugin[SshFlags]):
    NAME = "ssh"
    flags_type = SshFlags

    def change(self, pod: PodDraft) -> None:
        path = self.flags.ssh_key_file_path
        is_root = path.rstrip("/") == _ROOT_PATH or all(
            pod.security_setting(each, "runAsUser") == 0 for each in pod.containers
        )
        secret = {
            "secretName": self._secret_name,
            "items": [{"key": key, "path": f".ssh/{file}"} for key, file in _FILES.items()],
            # The files belong to root. Any other user needs them readable by all, and root's ssh
            # then refuses the key.
            "defaultMode": 0o600 if is_root else 0o644,
        }
        volume = pod.add_volume("ssh", {"secret": secret})
        pod.mount(pod.all_containers, volume, path, subPath=".ssh")
        if self._names_break_open_mpi:
            pod.add_default_env(pod.containers, "OMPI_MCA_regx", "naive")

    def objects(self) -> list[PluginObject]:
        secret = PluginObject(
            self.job,
            kinds.SECRET,
            self._secret_name,
            self._secret,
            self._missing_config,
            is_random=not self.flags.ssh_private_key,
        )
        return [secret]

    def faults(self) -> list[FieldError]:
        faults = self._key_faults()
        if _ROOM_FOR_KEYS + 2 * len(self._config()) > MOST_DATA_BYTES:
            message = "its config would not fit in a Secret: use fewer tasks, or shorter names"
            faults.append(FieldError(self.path, message))
        return faults

    def warnings(self) -> list[FieldError]:
        if self.flags.ssh_private_key or not self.flags.ssh_public_key:
            return []
        message = "--ssh-public-key has no effect without --ssh-private-key: give both, or neither"
        return [FieldError(self.path, message)]

    def _key_faults(self) -> list[FieldError]:
        private = self.flags.ssh_private_key
        if not private or self.flags.ssh_public_key or _public_half(private):
            return []
        message = (
            "--ssh-private-key is not a PEM or OpenSSH key without a passphrase:"
            " give the key's whole text, with its line breaks"
        )
        return [FieldError(self.path, message)]

    @cached_property
    def _names_break_open_mpi(self) -> bool:
        """Open MPI 4 packs a hostname as a prefix of under 50 bytes and a 32-bit number. With
        more, mpirun crashes or logs in to hosts that do not exist."""
        for task in self.job.spec.tasks:
            prefix, *rest = re.split("([0-9]+)", Hosts.of(self.job, task).hostname(0), maxsplit=1)
            if len(prefix) >= 50 or (rest and int(rest[0][:20]) >= 2**31):
                return True
        return False

    @property
    def _secret_name(self) -> str:
        return f"{self.job.metadata.name}-ssh"

    def _secret(self) -> Object:
        private, public = self.flags.ssh_private_key, self.flags.ssh_public_key
        if not private:
            private, public = _new_private_key(), ""
        public = public or _public_half(private)
        # OpenSSH refuses a key with Windows' line breaks, or without the last one.
        private = "".join(f"{line}\n" for line in private.splitlines())
        files = {"id_rsa": private, "id_rsa.pub": public, "authorized_keys": public}
        # With `config`, Volcano can still make the Job's pods after a move back.
        files |= dict.fromkeys((_CONFIG, "config"), self._config())
        return {"data": {name: _encoded(text) for name, text in files.items()}}

    def _missing_config(self, data: dict[str, str]) -> dict[str, str]:
        return {} if _CONFIG in data else {_CONFIG: _encoded(self._config())}

    def _config(self) -> str:
        tasks = (Hosts.of(self.job, task) for task in self.job.spec.tasks)
        # The first match wins, and a fixed hostname may fit another task's pattern.
        ordered = sorted(tasks, key=lambda hosts: not hosts.fixed_hostname)
        blocks = (block for hosts in ordered for block in _host_blocks(hosts, self.flags.ssh_port))
        return _PREAMBLE + "".join(blocks)


def _host_blocks(hosts: Hosts, port: int | None) -> Iterator[str]:
    """Open MPI cuts an address down to its hostname, which DNS does not know."""
    name = hosts.fixed_hostname or f"{hosts.prefix}*"
    # Neither an address, nor a pod of a task whose name starts with this one's.
    short = hosts.fixed_hostname or f"{name} !{name}.* !{name}-*"
    yield f"Host {short}\n  HostName %h.{hosts.subdomain}\n"
    if port:
        address = f"{name}.{hosts.subdomain}"
        yield f"  Port {port}\nHost {address} {address}.*\n  Port {port}\n"


def _new_private_key() -> str:
    # The library takes 8 MiB, in every process that reads a Job.
    from cryptography.hazmat.primitives import serialization
    from cryptography.hazmat.primitives.asymmetric import rsa

    key = rsa.generate_private_key(public_exponent=65537, key_size=2048)
    pkcs1 = serialization.PrivateFormat.TraditionalOpenSSL
    return key.private_bytes(
        serialization.Encoding.PEM, pkcs1, serialization.NoEncryption()
    ).decode()


def _public_half(private_key: str) -> str:
    """As a line of `authorized_keys`, or nothing if the key cannot be read."""
    from cryptography.exceptions import UnsupportedAlgorithm
    from cryptography.hazmat.primitives import serialization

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
