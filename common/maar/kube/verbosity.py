"""Keeps a process's logging in line with the SchedulerConfig."""

import asyncio
import time
from collections.abc import Callable, Mapping
from typing import Literal

import msgspec

from maar.api import kinds
from maar.api.extenders import without_keys
from maar.api.kinds import Object
from maar.api.log_settings import LogFormat
from maar.api.schedulerconfig import APPLIED, CONFIG_NAME, Component, Setting
from maar.api.times import parse_time
from maar.config.sources import Sources
from maar.config.validation import config_faults
from maar.kube.client import Client
from maar.kube.informer import Informer
from maar.kube.logs import Logger, configure_logging

log = Logger(__name__)

# An expiry is a time of day, which a timer loses track of when the clock is set.
_LONGEST_TIMER_SECONDS = 30


class SettingsInEffect:
    """Resolves a process's sources, applies the log settings, and does so again at each expiry.

    `apply` puts the other settings into effect. When it raises, nothing changes.
    """

    def __init__(
        self,
        component: Component,
        flags: Object,
        apply: Callable[[Mapping[str, Setting]], None] = lambda _: None,
    ) -> None:
        self._component = component
        self._apply = apply
        self._expiry: asyncio.TimerHandle | None = None
        self.sources = Sources(flags=flags)
        self.values = self.sources.effective(component, now=time.time())
        self._configure_logging()

    def change(self, sources: Sources) -> None:
        now = time.time()
        values = sources.effective(self._component, now=now)
        self._apply(values)
        before, self.values, self.sources = self.values, values, sources
        self._configure_logging()
        for name, setting in values.items():
            if setting != before[name]:
                shown = without_keys(setting.model_dump(exclude_none=True))
                log.info("Setting changed", name=name, **shown)
        if self._expiry:
            self._expiry.cancel()
        if until := values["verbosity"].until:
            self._expiry = asyncio.get_running_loop().call_later(
                min(parse_time(until) - now, _LONGEST_TIMER_SECONDS),
                lambda: self.change(self.sources),
            )

    def _configure_logging(self) -> None:
        configure_logging(
            verbosity=self.values["verbosity"].value, log_format=self.values["logFormat"].value
        )


def config_informer(client: Client) -> Informer[Object]:
    """Undecoded, since a spec with faults must be seen in order to be refused."""
    return Informer(
        client,
        kinds.SCHEDULER_CONFIG,
        msgspec.json.Decoder(Object).decode,
        optional=True,
        fieldSelector=f"metadata.name={CONFIG_NAME}",
    )


async def follow_log_settings(
    client: Client,
    component: Literal["operator", "webhook"],
    *,
    verbosity_flag: int | None,
    format_flag: LogFormat | None,
) -> None:
    """Runs until cancelled. A flag is None when it was not given."""
    settings = SettingsInEffect(component, {"verbosity": verbosity_flag, "logFormat": format_flag})

    def follow(_: Object | None, body: Object | None) -> None:
        if body is None:
            settings.change(settings.sources.without_resource())
        elif config_faults(body) or _was_refused(body):
            settings.change(settings.sources.recalling(body))
        else:
            settings.change(settings.sources.with_resource(body))

    informer = config_informer(client)
    informer.store.subscribe(follow)
    await informer.run()


def _was_refused(body: Object) -> bool:
    """The scheduler has the last word: it can fail to apply a spec that has no faults."""
    refusal = (APPLIED, "False", body["metadata"]["generation"])
    return any(
        (condition["type"], condition["status"], condition["observedGeneration"]) == refusal
        for condition in body.get("status", {}).get("conditions", ())
    )
