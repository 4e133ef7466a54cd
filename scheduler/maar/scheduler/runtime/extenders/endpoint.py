"""One extender's address and certificates."""

import asyncio
import ssl
import time
from collections.abc import Iterator

from maar.api.extenders import REDACTED, Extender, TlsConfig, decoded
from maar.api.field_errors import FieldError
from maar.api.kinds import Object
from maar.api.policy import Tier
from maar.config.extender import EXTENDER_PLUGIN, VolcanoExtender
from maar.kube.allowlist import LARGEST_REPLY_BYTES, AllowListClient, ExternalCallError, Reply
from maar.kube.key_pair import load_key_pair

_CALLS_AT_ONCE = 16
_TLS_REREAD_SECONDS = 10


class Endpoint:
    def __init__(self, config: Extender, external: AllowListClient) -> None:
        self.config = config
        # One that binds keeps accounts, and kube-scheduler never has it filter two pods at once.
        self.slots = asyncio.Semaphore(1 if config.bind_verb else _CALLS_AT_ONCE)
        self.vote_slots = asyncio.Semaphore(_CALLS_AT_ONCE)
        """Apart, so that a backlog of gangs to admit does not hold up those that could start."""
        self._external = external
        self._tls: ssl.SSLContext | bool = True
        self._pems: dict[str, bytes] | None = None
        self._reread_at = 0.0

    def __str__(self) -> str:
        return f"extender {self.config.url_prefix:.200}"

    async def post(self, verb: str, body: bytes) -> Reply:
        """Raises ExternalCallError when there is no reply."""
        config = self.config
        return await self._external.call(
            "POST",
            config.url_of(verb),
            json=body,
            timeout_seconds=config.timeout_seconds,
            tls=self._current_tls(),
            server_name=(config.tls_config and config.tls_config.server_name) or None,
            # A filter sends the whole nodes back.
            largest_bytes=LARGEST_REPLY_BYTES + 2 * len(body),
        )

    def _current_tls(self) -> ssl.SSLContext | bool:
        """Certificates are renewed in place. A new context would drop the open connections."""
        if time.monotonic() >= self._reread_at:
            if (pems := _pems(self.config, self._external)) != self._pems:
                self._tls, self._pems = _context(self.config, pems), pems
            self._reread_at = time.monotonic() + _TLS_REREAD_SECONDS
        return self._tls


def access_faults(
    spec: Object, external: AllowListClient, *, under: str = ""
) -> Iterator[FieldError]:
    """What only the scheduler can know about a spec that has no other faults."""
    for tier_index, tier in enumerate(spec.get("tiers") or ()):
        for index, option in enumerate(Tier.model_validate(tier).plugins):
            if option.name == EXTENDER_PLUGIN:
                path = f"{under}tiers[{tier_index}].plugins[{index}].arguments.extender"
                yield from _url_faults(VolcanoExtender.of(option), external, path)
    for index, given in enumerate(spec.get("extenders") or ()):
        config, path = Extender.model_validate(given), f"{under}extenders[{index}]"
        yield from _url_faults(config, external, path)
        try:
            _context(config, _pems(config, external))
        except ExternalCallError as error:
            yield FieldError(f"{path}.tlsConfig", str(error))


def _url_faults(config: Extender, external: AllowListClient, path: str) -> Iterator[FieldError]:
    try:
        for url in map(config.url_of, config.verbs.values()):
            external.check(url)
    except ExternalCallError as error:
        yield FieldError(f"{path}.urlPrefix", str(error))


def _pems(config: Extender, external: AllowListClient) -> dict[str, bytes]:
    tls = config.tls_config or TlsConfig()
    if tls.key_data == REDACTED:
        raise ExternalCallError("status does not keep keyData; apply settings that have the key")
    sources = ((part, data, file) for part, (data, file) in tls.sources.items() if data or file)
    return {part: decoded(data) if data else external.read(file) for part, data, file in sources}


def _context(config: Extender, pems: dict[str, bytes]) -> ssl.SSLContext | bool:
    insecure = bool(config.tls_config and config.tls_config.insecure)
    verifies = "ca" in pems or not (insecure or config.enable_https)
    if not pems:
        return verifies
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    if "ca" in pems:
        try:
            context.load_verify_locations(cadata=pems["ca"].decode("ascii", "ignore"))
        except (ssl.SSLError, ValueError):
            raise ExternalCallError("the CA is not a certificate in PEM") from None
    elif verifies:
        context.load_default_certs()
    else:
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    if "cert" in pems:
        try:
            load_key_pair(context, pems["cert"], pems["key"])
        except ssl.SSLError:
            raise ExternalCallError(
                "the cert and key are not a matching pair in plain PEM"
            ) from None
        except OSError as error:
            raise ExternalCallError(f"cannot load the key: {error.strerror}") from None
    return context
