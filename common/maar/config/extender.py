"""The arguments of Volcano's extender plugin, and the extender that they describe."""

from typing import Annotated, Self

from pydantic import AfterValidator, Field, model_validator

from maar.api.extenders import (
    LONGEST_TIMEOUT_SECONDS,
    URL,
    VERB,
    Extender,
    ManagedResource,
)
from maar.api.policy import PluginOption, Policy
from maar.config.argument_types import Arguments, Seconds

EXTENDER_PLUGIN = "extender"

_NO_SESSIONS = "Maar has no sessions, and sends no copy of the cluster"
_NO_VICTIMS = "Maar picks victims itself, and evicts only for nodes that predicateVerb has passed"
_NO_EVENTS = "watch the pods and PodGroups instead"
UNSUPPORTED_VERBS = {
    "extender.onSessionOpenVerb": _NO_SESSIONS,
    "extender.onSessionCloseVerb": _NO_SESSIONS,
    "extender.preemptableVerb": _NO_VICTIMS,
    "extender.reclaimableVerb": _NO_VICTIMS,
    "extender.queueOverusedVerb": "refuse the queue's jobs with jobEnqueueableVerb",
    "extender.jobReadyVerb": "a gang is ready once its minimum is placed",
    "extender.jobEnqueuedVerb": _NO_EVENTS,
    "extender.allocateFuncVerb": _NO_EVENTS,
    "extender.deallocateFuncVerb": _NO_EVENTS,
}


def _url(text: str) -> str:
    if not URL.fullmatch(text):
        raise ValueError("write it like https://host:port/path, with no user, password or query")
    return text


def _verb(text: str) -> str:
    if not VERB.fullmatch(text):
        raise ValueError("write a path with no space or query, like predicate")
    return text


_Verb = Annotated[str, AfterValidator(_verb)]


class ExtenderArguments(Arguments):
    url_prefix: Annotated[str, AfterValidator(_url)] = Field(alias="extender.urlPrefix")
    timeout_seconds: Seconds = Field(
        1, gt=0, le=LONGEST_TIMEOUT_SECONDS, alias="extender.httpTimeout"
    )
    predicate_verb: _Verb = Field("", alias="extender.predicateVerb")
    prioritize_verb: _Verb = Field("", alias="extender.prioritizeVerb")
    enqueueable_verb: _Verb = Field("", alias="extender.jobEnqueueableVerb")
    ignorable: bool = Field(False, alias="extender.ignorable")
    managed_resources: list[str] = Field([], alias="extender.managedResources")

    @model_validator(mode="after")
    def _needs_a_verb(self) -> Self:
        if not (self.predicate_verb or self.prioritize_verb or self.enqueueable_verb):
            raise ValueError(
                "names no verb; add extender.predicateVerb, extender.prioritizeVerb or"
                " extender.jobEnqueueableVerb"
            )
        return self


class VolcanoExtender(Extender):
    """It speaks Volcano's protocol, in which `filter_verb` is about one node at a time."""

    enqueueable_verb: str = ""

    @classmethod
    def of(cls, option: PluginOption) -> Self:
        given = ExtenderArguments.model_validate(option.arguments or {})
        return cls(
            url_prefix=given.url_prefix,
            filter_verb=given.predicate_verb * option.is_on("enablePredicate"),
            prioritize_verb=given.prioritize_verb * option.is_on("enableNodeOrder"),
            enqueueable_verb=given.enqueueable_verb * option.is_on("enableJobEnqueued"),
            http_timeout=f"{given.timeout_seconds:.9f}s",
            managed_resources=[ManagedResource(name=name) for name in given.managed_resources],
            ignorable=given.ignorable,
        )

    @property
    def verbs(self) -> dict[str, str]:
        vote = {"jobEnqueueableVerb": self.enqueueable_verb} if self.enqueueable_verb else {}
        return super().verbs | vote


def extenders_of(policy: Policy) -> list[Extender]:
    """Those of either protocol."""
    options = (each for tier in policy.tiers for each in tier.plugins)
    return [
        *policy.extenders,
        *(VolcanoExtender.of(each) for each in options if each.name == EXTENDER_PLUGIN),
    ]
