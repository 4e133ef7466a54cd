"""What makes gangs alike for predicting their run times: hashes of images, commands and size."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import NamedTuple, Self

from maar.api import keys
from maar.api.views import PodSpec, digest_of
from maar.pods.requests import pod_requests

_TAG = re.compile(r"(:[^/@:]*)?(@[^/@]*)?$")
_PROGRAM = re.compile(r"([0-9a-f]{8})\.([0-9a-f]{8})")


class Program(NamedTuple):
    images: str
    """Of its size, and its images without their tags."""
    exact: str
    """Of its size, images and commands."""

    def __str__(self) -> str:
        return ".".join(self)

    @classmethod
    def parse(cls, text: str) -> Self | None:
        return cls(*found.groups()) if (found := _PROGRAM.fullmatch(text)) else None


def command_digest(spec: PodSpec, annotations: Mapping[str, str]) -> str:
    """Empty if the images' own commands run."""
    digests = [each.command_digest for each in spec.containers]
    return digest_of(digests) if any(digests) else annotations.get(keys.COMMAND_DIGEST, "")


def program_of(pods: Iterable[tuple[PodSpec, str, int]]) -> Program:
    """Takes each kind of pod with its `command_digest`, and how many there are of it."""
    broad, exact = Counter[object](), Counter[object]()
    for spec, command, count in pods:
        images = tuple(each.image for each in spec.containers)
        requests = tuple(sorted(pod_requests(spec).items()))
        broad[tuple(_TAG.sub("", each, count=1) for each in images), requests] += count
        exact[images, command, requests] += count
    return Program(*(digest_of(sorted(map(repr, (+each).items()))) for each in (broad, exact)))
