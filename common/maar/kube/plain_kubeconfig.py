"""Reads the usual kubeconfig without the Kubernetes library, which is slow to import, and large.

That is one file, and a direct connection with a certificate or a token. Anything else, faults
included, raises NotPlainError, and is left to `maar.kube.kubeconfig`.
"""

# pathlib is slow to import.
# ruff: noqa: PTH100, PTH111, PTH113, PTH118, PTH120, PTH123

import os
from binascii import a2b_base64
from collections.abc import Callable

import yaml

from maar.api.kinds import Object
from maar.kube.login import DEFAULT_KUBECONFIG, Login, TlsConfig

_AUTHORITY = "certificate-authority"
_CLUSTER_FIELDS = {"server", _AUTHORITY, f"{_AUTHORITY}-data", "extensions"}
_CERTIFICATE = ("client-certificate", "client-key")
_USER_FIELDS = {"token", *_CERTIFICATE, *(f"{each}-data" for each in _CERTIFICATE)}


class NotPlainError(Exception):
    pass


def read_plain_kubeconfig(
    path: str | None, context: str | None, *, run_plugin: Callable[[Object], Object] | None = None
) -> Login:
    """`run_plugin` gets the `status` from an `exec` entry. Without it, such a user is not plain."""
    path = os.path.abspath(os.path.expanduser(path or DEFAULT_KUBECONFIG))
    try:
        config, folder = yaml.load(_read(path), yaml.CSafeLoader), os.path.dirname(path)
        context = context or config["current-context"]
        chosen = _entry(config, "context", context)
        cluster, user = (_entry(config, part, chosen[part]) for part in ("cluster", "user"))
        plugin = user.pop("exec", None) if run_plugin else None
        is_plain = cluster.keys() <= _CLUSTER_FIELDS and user.keys() <= _USER_FIELDS
        if not (is_plain and cluster["server"].startswith("https://")):
            raise NotPlainError
        authority, token = _pem(cluster, _AUTHORITY, folder), user.get("token")
        certificate, key = (_pem(user, field, folder) for field in _CERTIFICATE)
        if run_plugin and plugin and not token:
            status = run_plugin(plugin)
            if pem := status.get("clientCertificateData"):
                certificate, key = pem.encode(), status["clientKeyData"].encode()
            if not ((token := status.get("token")) or pem):
                raise NotPlainError
        tls = TlsConfig(authority, certificate, key)
        headers = (("Authorization", f"Bearer {token.strip()}"),) if token else ()
    except (OSError, ValueError, LookupError, TypeError, AttributeError, yaml.YAMLError):
        raise NotPlainError from None
    return Login(
        cluster["server"], tls, headers, str(chosen.get("namespace") or "default"), context
    )


def _entry(config: Object, part: str, name: str) -> Object:
    (entry,) = (each[part] for each in config[f"{part}s"] if each["name"] == name)
    return {**entry}


def _pem(entry: Object, field: str, folder: str) -> bytes:
    if data := entry.get(f"{field}-data"):
        pem = a2b_base64(data)
    elif name := entry.get(field):
        pem = _read(os.path.join(folder, name))
    else:
        return b""
    if not pem:
        raise NotPlainError
    return pem


def _read(path: str) -> bytes:
    """A pipe, as from `--kubeconfig <(...)`, can be read only once."""
    if not os.path.isfile(path):
        raise NotPlainError
    with open(path, "rb") as file:
        return file.read()
