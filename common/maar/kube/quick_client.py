"""Blocking reads with the standard library, for a command that must start as fast as kubectl.

It knows a direct connection with a certificate, a token, or a login command that gives a token.
Whatever else it meets, it raises NotQuickError, and leaves the case to `maar.kube.client`.
"""

# pathlib is slow to import.
# ruff: noqa: PTH100, PTH111, PTH113, PTH118, PTH120, PTH123

import json
import os
import socket
import ssl
from binascii import a2b_base64
from collections.abc import Iterator
from contextlib import contextmanager
from http.client import HTTPException, HTTPSConnection
from urllib.parse import urlencode, urlsplit

import yaml

from maar.api.kinds import SELF_REVIEW, Kind, Object

_AUTHORITY = "certificate-authority"
_CLUSTER_FIELDS = {"server", _AUTHORITY, f"{_AUTHORITY}-data", "extensions"}
_CERTIFICATE = ("client-certificate", "client-key")
_USER_FIELDS = {"token", "exec", *_CERTIFICATE, *(f"{each}-data" for each in _CERTIFICATE)}
_JSON = "application/json"
_METADATA = f"{_JSON};as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"
_CONNECT_SECONDS, _READ_SECONDS = 1, 30
_PAGE_SIZE = 500


class NotQuickError(Exception):
    pass


@contextmanager
def _or_not_quick() -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        raise NotQuickError from None
    except (HTTPException, yaml.YAMLError):
        raise NotQuickError from None


class QuickClient:
    def __init__(self, kubeconfig: str | None, context: str | None) -> None:
        path = kubeconfig or os.environ.get("KUBECONFIG") or "~/.kube/config"
        with _or_not_quick():
            self._connect(os.path.abspath(os.path.expanduser(path)), context)

    def close(self) -> None:
        self._connection.close()

    def list(
        self, kind: Kind, namespace: str, selector: str = "", *, only_metadata: bool = False
    ) -> list[Object]:
        within = f"/namespaces/{namespace}" if namespace else ""
        query = {"labelSelector": selector, "limit": _PAGE_SIZE}
        found: list[Object] = []
        with _or_not_quick():
            while True:
                path = f"/apis/{kind.api_version}{within}/{kind.plural}?{urlencode(query)}"
                page = self._send("GET", path, accept=_METADATA if only_metadata else _JSON)
                found += page["items"] or ()
                if not (token := page["metadata"].get("continue")):
                    return found
                query["continue"] = token

    def user_name(self) -> str:
        with _or_not_quick():
            review = self._send(
                "POST", f"/apis/{SELF_REVIEW.api_version}/{SELF_REVIEW.plural}", "{}"
            )
            return str(review["status"]["userInfo"]["username"])

    def _connect(self, path: str, context: str | None) -> None:
        config, folder = yaml.load(_read(path), yaml.CSafeLoader), os.path.dirname(path)
        chosen = _entry(config, "context", context or config["current-context"])
        cluster, user = (_entry(config, part, chosen[part]) for part in ("cluster", "user"))
        server = urlsplit(cluster["server"])
        may_be_proxied = server.hostname != "127.0.0.1" and any(
            map(os.environ.get, ("HTTPS_PROXY", "https_proxy"))
        )
        is_plain = cluster.keys() <= _CLUSTER_FIELDS and user.keys() <= _USER_FIELDS
        if may_be_proxied or not is_plain or server.scheme != "https" or not server.hostname:
            raise NotQuickError
        self.namespace = str(chosen.get("namespace") or "default")
        self._prefix = server.path.rstrip("/")
        token = user.get("token") or ("exec" in user and _log_in(user["exec"]))
        self._headers = {"User-Agent": "maar", "Content-Type": _JSON}
        self._headers |= {"Authorization": f"Bearer {token}"} if token else {}
        tls = _tls_context(cluster, user, folder)
        self._connection = HTTPSConnection(
            server.hostname, server.port or 443, timeout=_CONNECT_SECONDS, context=tls
        )
        self._connection.connect()
        connected: socket.socket = self._connection.sock
        connected.settimeout(_READ_SECONDS)

    def _send(self, method: str, path: str, body: str | None = None, accept: str = _JSON) -> Object:
        headers = self._headers | {"Accept": accept}
        self._connection.request(method, self._prefix + path, body, headers)
        response = self._connection.getresponse()
        if response.status >= 300:
            raise NotQuickError
        reply: Object = json.load(response)
        return reply


def _entry(config: Object, part: str, name: str) -> Object:
    (entry,) = (each[part] for each in config[f"{part}s"] if each["name"] == name)
    return {**entry}


def _log_in(plugin: Object) -> str:
    """Not with a plugin that needs the cluster's details, or is named by a relative path."""
    import subprocess

    command, version = plugin["command"], plugin["apiVersion"]
    if plugin.get("provideClusterInfo") or command.find("/") > 0:
        raise NotQuickError
    is_interactive = os.isatty(0) and plugin.get("interactiveMode") != "Never"
    request = {
        "apiVersion": version,
        "kind": "ExecCredential",
        "spec": {"interactive": is_interactive},
    }
    given = {each["name"]: each["value"] for each in plugin.get("env") or ()}
    result = subprocess.run(
        [command, *(plugin.get("args") or ())],
        env=os.environ | given | {"KUBERNETES_EXEC_INFO": json.dumps(request)},
        stdin=None if is_interactive else subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=None if is_interactive else subprocess.DEVNULL,
    )
    if result.returncode:
        raise NotQuickError
    return str(json.loads(result.stdout)["status"]["token"])


def _tls_context(cluster: Object, user: Object, folder: str) -> ssl.SSLContext:
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    if any(field.startswith(_AUTHORITY) for field in cluster):
        tls.load_verify_locations(cadata=_pem(cluster, _AUTHORITY, folder).decode())
    else:
        tls.load_default_certs()
    if pair := b"\n".join(_pem(user, field, folder) for field in _CERTIFICATE).strip():
        # OpenSSL wants a file. This one is in memory, so the key is never on a disk.
        with os.fdopen(os.memfd_create("key"), "wb", buffering=0) as file:
            file.write(pair)
            tls.load_cert_chain(f"/proc/self/fd/{file.fileno()}")
    return tls


def _pem(entry: Object, field: str, folder: str) -> bytes:
    if data := entry.get(f"{field}-data"):
        return a2b_base64(data)
    return _read(os.path.join(folder, entry[field])) if entry.get(field) else b""


def _read(path: str) -> bytes:
    """A pipe, as from `--kubeconfig <(...)`, can be read only once."""
    if not os.path.isfile(path):
        raise NotQuickError
    with open(path, "rb") as file:
        return file.read()
