"""What a kubeconfig's context, or a pod's ServiceAccount, says of the API server and the user."""

import ssl
from typing import TYPE_CHECKING, NamedTuple

from maar.kube.key_pair import load_key_pair

if TYPE_CHECKING:
    from maar.kube.proxies import Proxy

DEFAULT_KUBECONFIG = "~/.kube/config"

Headers = tuple[tuple[str, str], ...]
"""Pairs, since a name can come more than once."""


class TlsConfig(NamedTuple):
    authority: bytes = b""
    """PEM. Without one, the system's are trusted."""
    certificate: bytes = b""
    key: bytes = b""
    """Without a certificate it is ignored, as by kubectl."""
    verify: bool = True

    def context(self) -> ssl.SSLContext:
        # Not create_default_context: from Python 3.13 it refuses the CAs of many real clusters.
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        tls.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
        if self.authority:
            # A bundle's comments need not be ASCII.
            tls.load_verify_locations(cadata=self.authority.decode("ascii", "ignore"))
        else:
            tls.load_default_certs()
        if self.certificate:
            load_key_pair(tls, self.certificate, self.key)
        if not self.verify:
            tls.check_hostname = False
            tls.verify_mode = ssl.CERT_NONE
        return tls


class Login(NamedTuple):
    server: str
    tls: TlsConfig
    headers: Headers
    namespace: str
    """The one that kubectl would use without -n."""
    context: str = ""
    """Empty for a pod's ServiceAccount."""
    server_name: str | None = None
    proxy: "Proxy | None" = None

    def __repr__(self) -> str:
        return f"Login({self.server!r})"
