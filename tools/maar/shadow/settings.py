"""The settings that Maar is simulated with."""

from dataclasses import dataclass, field

import msgspec

from maar.api import kinds
from maar.api.kinds import Object
from maar.api.schedulerconfig import CONFIG_NAME
from maar.config.file import SettingsError, read_settings
from maar.kube.client import Client
from maar.kube.errors import ForbiddenError
from maar.shadow.rights import VOLCANOS_CONFIG
from maar.snapshot.reading import is_served
from maar.snapshot.snapshot import POLICY_SETTINGS


@dataclass(frozen=True, slots=True)
class Settings:
    source: str = "Maar's defaults"
    spec: Object = field(default_factory=dict)
    faults: tuple[str, ...] = ()
    """Why Volcano's were passed over for the defaults."""


async def cluster_settings(client: Client) -> Settings:
    """Those of a Maar that is installed, or else Volcano's, or else the defaults."""
    try:
        if await is_served(client, kinds.SCHEDULER_CONFIG):
            config = await client.get(kinds.SCHEDULER_CONFIG, CONFIG_NAME) or {}
            if effective := config.get("status", {}).get("effective"):
                spec = {k: each["value"] for k, each in effective.items() if k in POLICY_SETTINGS}
                return Settings(f"the SchedulerConfig {CONFIG_NAME}", spec)
        config_map = await client.get(kinds.CONFIG_MAP, VOLCANOS_CONFIG)
    except ForbiddenError as error:
        fix = "give the settings with --config, or get the rights of `maar shadow --print-role`"
        raise ForbiddenError(f"{error}: {fix}", code=error.code) from None
    if config_map is None:
        return Settings()
    try:
        spec = read_settings(msgspec.json.encode(config_map))
    except SettingsError as error:
        source = f"Maar's defaults, as it refuses the ConfigMap {VOLCANOS_CONFIG}"
        return Settings(source, faults=tuple(map(str, error.faults)))
    return Settings(f"the ConfigMap {VOLCANOS_CONFIG}", spec)
