"""Reads any kubeconfig as kubectl would, with the Kubernetes library. A fault is a ValueError."""

import logging
import os
import re
import threading
from pathlib import Path
from urllib.parse import quote

import msgspec
import yaml
from kubernetes.client import Configuration
from kubernetes.config import ConfigException, kube_config

from maar.api.kinds import Object
from maar.kube.login import DEFAULT_KUBECONFIG, Headers, Login, TlsConfig
from maar.kube.proxies import Proxy


class _Impersonation(msgspec.Struct):
    user: str | None = msgspec.field(default=None, name="as")
    uid: str | None = msgspec.field(default=None, name="as-uid")
    groups: list[str] | None = msgspec.field(default=None, name="as-groups")
    extra: dict[str, list[str]] | None = msgspec.field(default=None, name="as-user-extra")


class _Files(kube_config.KubeConfigMerger):  # type: ignore[misc]
    def load_config(self, path: str) -> None:
        """The library's refuses what kubectl takes: an empty file, UTF-16, and tabs in JSON."""
        if (config := yaml.load(Path(path).read_bytes(), yaml.CSafeLoader)) is None:
            return
        lists: Object = {"clusters": [], "contexts": [], "users": []}
        if not self.config_files:
            self.config_merged = kube_config.ConfigNode(path, config | lists, path)
        for name in lists:
            self._merge(name, config.get(name) or [], path)
        self.config_files[path] = config


def read_kubeconfig(paths: str | None, context: str) -> Login:
    """This can run an exec plugin."""
    try:
        return _read(_Files(paths or DEFAULT_KUBECONFIG), context)
    except yaml.YAMLError:
        # The parser's message quotes the file, which may hold a token.
        raise ValueError("it is not valid YAML") from None
    except (TypeError, AttributeError):
        raise ValueError("it is not shaped like a kubeconfig") from None
    except (ConfigException, ValueError) as error:
        # The loader names an entry by printing all of it, its token included.
        raise ValueError(re.sub(r"/\{.*\}", "", str(error)).rstrip(".")) from None


def context_names(kubeconfig: Path | None) -> list[str]:
    path = str(kubeconfig or os.environ.get("KUBECONFIG") or DEFAULT_KUBECONFIG)
    return _context_names(_Files(path))


def _context_names(files: _Files) -> list[str]:
    return [str(each["name"]) for each in files.config.value["contexts"]] if files.config else []


def _read(files: _Files, context: str) -> Login:
    if not files.config:
        raise ValueError("it is empty" if files.paths else "there is no such file")
    # The library would follow the last file that has a current context. kubectl follows the first.
    current = (each.get("current-context") for each in files.config_files.values())
    context = context or next(filter(None, current), "")
    if not context:
        raise ValueError("it has no current context")
    if context not in _context_names(files):
        raise ValueError(f'it has no context "{context}"')
    loader = kube_config.KubeConfigLoader(files.config, context, config_base_path=None)
    given = loader.current_context["context"]
    proxy = _proxy_of(_entry(files, "cluster", given.get("cluster")))
    impersonation = _impersonation_of(_entry(files, "user", given.get("user")))
    loaded = Configuration()
    loaded.host = ""  # Or a kubeconfig without a server would send its token to localhost.
    _log_in(loader, loaded)
    token = loaded.get_api_key_with_prefix("BearerToken")
    certificate = _pem(loaded.cert_file)
    key = _pem(loaded.key_file) if certificate else b""
    return Login(
        loaded.host,
        TlsConfig(_pem(loaded.ssl_ca_cert), certificate, key, bool(loaded.verify_ssl)),
        (*([("Authorization", token.strip())] if token else ()), *impersonation),
        str(given.get("namespace") or "default"),
        context,
        loaded.tls_server_name,
        proxy,
    )


def _pem(path: str | None) -> bytes:
    """An empty authority must not pass for none, with which the system's would be trusted."""
    pem = Path(path).read_bytes() if path else b""
    if path and not pem:
        raise ValueError(f"{path} is empty")
    return pem


def _entry(files: _Files, part: str, name: str | None) -> Object:
    entries = files.config.safe_get(f"{part}s") or ()
    return next((each[part].value for each in entries if each["name"] == name), {})


def _proxy_of(cluster: Object) -> Proxy | None:
    try:
        return Proxy.parse(url) if (url := cluster.get("proxy-url")) else None
    except ValueError as error:
        raise ValueError(f"its `proxy-url` is not a proxy's URL: {error}") from None


def _impersonation_of(user: Object) -> Headers:
    try:
        given = msgspec.convert(user, _Impersonation)
    except msgspec.ValidationError as error:
        raise ValueError(f"its user's impersonation is misshapen: {error}") from None
    headers = [("Impersonate-Uid", given.uid)] if given.uid else []
    headers += [("Impersonate-Group", group) for group in given.groups or ()]
    for key, values in (given.extra or {}).items():
        headers += [(f"Impersonate-Extra-{quote(key, safe='')}", value) for value in values]
    if given.user:
        headers.append(("Impersonate-User", given.user))
    elif headers:
        raise ValueError("a user with `as-uid`, `as-groups` or `as-user-extra` needs `as` too")
    if not all(value.isprintable() for _, value in headers):
        raise ValueError("its user's impersonation has a control character")
    return tuple(headers)


def _log_in(loader: kube_config.KubeConfigLoader, loaded: Configuration) -> None:
    """The library only logs that an exec plugin failed, and carries on as nobody."""
    failures: list[str] = []
    thread = threading.get_ident()

    def passes(record: logging.LogRecord) -> bool:
        is_failure = record.thread == thread and record.levelno >= logging.ERROR
        if is_failure:
            failures.append(record.getMessage())
        return not is_failure

    logging.root.addFilter(passes)
    try:
        loader.load_and_set(loaded)
    finally:
        logging.root.removeFilter(passes)
    if failures:
        raise ValueError(f"its login command failed: {failures[0]}")
