"""Blocking reads with the standard library, for a command that must start as fast as kubectl.

It knows a plain kubeconfig, and a login command. Whatever else it meets, it raises NotQuickError,
and leaves the case to `maar.kube.client`.
"""

import json
import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from http.client import HTTPException, HTTPSConnection
from urllib.parse import urlencode, urlsplit

from maar.api.kinds import SELF_REVIEW, Kind, Object
from maar.kube.login import Login
from maar.kube.plain_kubeconfig import NotPlainError, read_plain_kubeconfig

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
    except (HTTPException, NotPlainError):
        raise NotQuickError from None


class QuickClient:
    def __init__(self, kubeconfig: str | None, context: str | None) -> None:
        path = kubeconfig or os.environ.get("KUBECONFIG")
        # Behind a proxy the other client takes over, and would run the login command again.
        run_plugin = None if _has_proxy() else _log_in
        with _or_not_quick():
            self._connect(read_plain_kubeconfig(path, context, run_plugin=run_plugin))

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

    def _connect(self, login: Login) -> None:
        server = urlsplit(login.server)
        may_be_proxied = server.hostname != "127.0.0.1" and _has_proxy()
        if may_be_proxied or not server.hostname:
            raise NotQuickError
        self.namespace = login.namespace
        self._prefix = server.path.rstrip("/")
        self._headers = {"User-Agent": "maar", "Content-Type": _JSON, **dict(login.headers)}
        tls = login.tls.context()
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


def _has_proxy() -> bool:
    return any(map(os.environ.get, ("HTTPS_PROXY", "https_proxy")))


def _log_in(plugin: Object) -> Object:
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
    return dict(json.loads(result.stdout)["status"])
