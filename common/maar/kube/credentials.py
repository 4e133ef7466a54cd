"""Where the API server is, and how to prove who we are."""

import os
import ssl
from dataclasses import dataclass, field
from pathlib import Path

from yarl import URL

from maar.kube.login import DEFAULT_KUBECONFIG, Headers, Login, TlsConfig
from maar.kube.plain_kubeconfig import NotPlainError, read_plain_kubeconfig
from maar.kube.proxies import Proxy, proxy_from_environment

_SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")


class CredentialsError(Exception):
    pass


@dataclass(frozen=True, slots=True)
class Credentials:
    server: str
    tls: ssl.SSLContext
    server_name: str | None
    proxy: Proxy | None
    headers: Headers = field(repr=False)
    tls_config: TlsConfig = field(repr=False)
    context: str
    """Empty for a pod's ServiceAccount."""
    namespace: str
    """The one that kubectl would use without -n."""


def load_credentials(
    kubeconfig: Path | None, old: Credentials | None = None, *, context: str = ""
) -> Credentials:
    """From the given file; else $KUBECONFIG, ~/.kube/config or the pod's ServiceAccount.

    A reload stays in the context of `old`, whichever has become the current one.
    This can run an exec plugin, so call it in a thread. While the certificates are those of `old`
    its TLS context is kept: a new one is slow to make, large, and shares no open connection.
    """
    path = str(kubeconfig) if kubeconfig else os.environ.get("KUBECONFIG")
    source = path or "the default kubeconfig"
    try:
        login = _login(path, old.context if old else context)
        tls = old.tls if old and old.tls_config == login.tls else login.tls.context()
    except (OSError, ValueError) as error:
        raise CredentialsError(f"cannot use {source}: {error}. Check --kubeconfig.") from None
    if not login.server:
        raise CredentialsError(f"cannot use {source}: its current cluster has no `server`")
    if not login.server.lower().startswith(("https://", "http://")):
        raise CredentialsError(f"cannot use {source}: start its cluster's `server` with https://")
    try:
        proxy = login.proxy or proxy_from_environment(login.server, os.environ)
    except ValueError:
        raise CredentialsError(f"cannot use {source}: its cluster's `server` is no URL") from None
    return Credentials(
        server=login.server.rstrip("/"),
        tls=tls,
        server_name=login.server_name,
        proxy=proxy,
        headers=login.headers,
        tls_config=login.tls,
        context=login.context,
        namespace=login.namespace,
    )


def _login(path: str | None, context: str) -> Login:
    if not path and not context and _has_only_a_service_account():
        return _service_account()
    try:
        return read_plain_kubeconfig(path, context)
    except NotPlainError:
        from maar.kube.kubeconfig import read_kubeconfig

        return read_kubeconfig(path, context)


def _has_only_a_service_account() -> bool:
    # Not Path.expanduser, which raises for a container's user that has no home.
    default = Path(os.path.expanduser(DEFAULT_KUBECONFIG))  # noqa: PTH111
    return "KUBERNETES_SERVICE_HOST" in os.environ and not os.access(default, os.R_OK)


def _service_account() -> Login:
    host, port = (os.environ.get(f"KUBERNETES_SERVICE_{part}") for part in ("HOST", "PORT"))
    token, authority = ((_SERVICE_ACCOUNT / name).read_bytes() for name in ("token", "ca.crt"))
    if not (host and port and token and authority):
        raise ValueError("the pod's ServiceAccount lacks the API server's address, CA or token")
    namespace = _SERVICE_ACCOUNT / "namespace"
    return Login(
        str(URL.build(scheme="https", host=host, port=int(port))),
        TlsConfig(authority),
        (("Authorization", f"Bearer {token.decode().strip()}"),),
        namespace.read_text().strip() if namespace.exists() else "default",
    )
