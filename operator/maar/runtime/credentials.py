"""Where the API server is, and how to prove who we are."""

import hashlib
import os
import ssl
from dataclasses import dataclass, field
from pathlib import Path

import yaml
from kubernetes import config
from kubernetes.client import Configuration


class CredentialsError(Exception):
    pass


@dataclass(frozen=True, slots=True)
class Credentials:
    server: str
    tls: ssl.SSLContext
    server_name: str | None
    headers: dict[str, str] = field(repr=False)
    tls_digest: str = field(repr=False)
    """Of all that `tls` was made from."""


def load_credentials(kubeconfig: Path | None, old: Credentials | None = None) -> Credentials:
    """From the given file; else $KUBECONFIG, the pod's ServiceAccount or ~/.kube/config.

    This can run an exec plugin, so call it in a thread. While the certificates are those of `old`
    its TLS context is kept: a new one is slow to make, large, and shares no open connection.
    """
    loaded = Configuration()
    loaded.host = ""  # Or a kubeconfig without a server would send its token to localhost.
    path = str(kubeconfig) if kubeconfig else os.environ.get("KUBECONFIG")
    source = path or "the default kubeconfig"
    try:
        if not path and "KUBERNETES_SERVICE_HOST" in os.environ:
            config.load_incluster_config(client_configuration=loaded)
        else:
            config.load_kube_config(path, client_configuration=loaded, persist_config=False)
        digest = _tls_digest(loaded)
        tls = old.tls if old and old.tls_digest == digest else _tls_context(loaded)
    except yaml.YAMLError:
        # The parser's message quotes the file, which may hold a token.
        raise CredentialsError(f"cannot use {source}: it is not valid YAML") from None
    except (TypeError, AttributeError):
        raise CredentialsError(f"cannot use {source}: it is not shaped like a kubeconfig") from None
    except (config.ConfigException, OSError, ValueError) as error:
        raise CredentialsError(f"cannot use {source}: {error} Check --kubeconfig.") from error
    if not loaded.host:
        raise CredentialsError(f"cannot use {source}: its current cluster has no `server`")
    token = loaded.get_api_key_with_prefix("BearerToken")
    return Credentials(
        server=loaded.host.rstrip("/"),
        tls=tls,
        server_name=loaded.tls_server_name,
        headers={"Authorization": token.strip()} if token else {},
        tls_digest=digest,
    )


def _tls_digest(loaded: Configuration) -> str:
    paths = (loaded.ssl_ca_cert, loaded.cert_file, loaded.key_file)
    contents = [path and Path(path).read_bytes() for path in paths]
    return hashlib.sha256(repr((contents, loaded.verify_ssl)).encode()).hexdigest()


def _tls_context(loaded: Configuration) -> ssl.SSLContext:
    tls = ssl.create_default_context(cafile=loaded.ssl_ca_cert)
    # Python 3.13 turns this on, and it refuses the CAs of many real clusters.
    tls.verify_flags &= ~ssl.VERIFY_X509_STRICT
    if loaded.cert_file:
        tls.load_cert_chain(loaded.cert_file, loaded.key_file)
    if not loaded.verify_ssl:
        tls.check_hostname = False
        tls.verify_mode = ssl.CERT_NONE
    return tls
