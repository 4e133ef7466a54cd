"""What a page asks for, with the command's own flags."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self, TypeVar

from maar.api.dns_names import is_dns_label, is_object_name
from maar.api.kinds import object_key

T = TypeVar("T")


class BadRequestError(Exception):
    """The message says what is wrong, in words for the user."""


@dataclass(frozen=True, slots=True)
class Request:
    namespace: str
    """Of the context, or from -n. It is all that a user sees who may not read the others."""
    scheduler_names: tuple[str, ...]
    plugins_dir: Path | None = None
    parameters: tuple[tuple[str, str], ...] = ()

    def __getitem__(self, name: str) -> str:
        return dict(self.parameters).get(name, "")

    def with_parameters(self, given: Mapping[str, str]) -> Self:
        return replace(self, parameters=tuple(given.items()))

    def with_only(self, names: Collection[str]) -> Self:
        return replace(self, parameters=tuple((name, self[name]) for name in names))

    def choice(self, name: str, options: Mapping[str, T], default: str) -> T:
        if (given := self[name] or default) not in options:
            raise BadRequestError(f"{name}={given[:64]}: choose from {', '.join(options)}")
        return options[given]

    @property
    def key(self) -> str:
        """Of the object that the parameters `namespace` and `name` name."""
        if not (is_dns_label(self["namespace"]) and is_object_name(self["name"])):
            raise BadRequestError("the address does not name a namespace and an object in it")
        return object_key(self["namespace"], self["name"])
