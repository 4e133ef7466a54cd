"""Reads files into objects, as `kubectl apply` would send them."""

import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import msgspec

from maar.api import keys, kinds
from maar.api.field_errors import FieldError, suggestion
from maar.api.kinds import Kind, Object, object_key
from maar.config.documents import DocumentError, documents, lookalikes
from maar.config.file import SettingsError, read_settings
from maar.operator.podgroup.adapters.registry import BY_KIND
from maar.snapshot.bodies import without_nulls
from maar.snapshot.offline import without_credentials
from maar.snapshot.omissions import GROUP_SIZES, Omission
from maar.snapshot.snapshot import KINDS, POLICY_SETTINGS

_LARGEST_FILE_BYTES = 512 * 1024 * 1024
_BY_NAME = {kind.name: kind for kind in reversed(KINDS)}
_BY_VERSION = {(kind.name, kind.api_version): kind for kind in (*KINDS, *BY_KIND)}
_BY_NAME |= {kind.name: kind for kind in kinds.WORKFLOWS}
_BY_VERSION |= {(kind.name, kind.api_version): kind for kind in kinds.WORKFLOWS}
_SUFFIXES = (".yaml", ".yml", ".json")
_MOST_PROBLEMS = 20


class InputError(Exception):
    """Each problem is a line that names the file, and where it can the object and the field."""

    def __init__(self, problems: list[str]) -> None:
        more = len(problems) - _MOST_PROBLEMS
        self.problems = problems[:_MOST_PROBLEMS] + ([f"and {more} more"] if more > 0 else [])
        super().__init__("\n".join(self.problems))


class _UnreadableError(Exception):
    """With the path of a field, and what is wrong with it."""


@dataclass(frozen=True, slots=True)
class Manifest:
    kind: Kind
    key: str
    body: Object
    place: str
    """The file and the line."""
    is_stored: bool
    """It was saved from a cluster, which has admitted it already."""

    def complaint(self, fault: FieldError) -> str:
        return f"{self.place}: {self.kind.name} {self.key}: {fault}"


@dataclass(slots=True)
class Manifests:
    """An object that comes again replaces the earlier one, and so do settings."""

    objects: dict[tuple[Kind, str], Manifest] = field(default_factory=dict)
    settings: Object = field(default_factory=dict)
    has_settings: bool = False
    """Some were given, if only empty ones."""
    omissions: tuple[Omission, ...] = ()
    """What a snapshot says that it lacks."""
    snapshot_time: tuple[str, str] | None = None
    """With the place where it was found."""
    left_out: Counter[str] = field(default_factory=Counter)
    """By kind."""
    replaced: list[str] = field(default_factory=list)

    def copy(self) -> Self:
        return replace(self, objects=dict(self.objects), left_out=self.left_out.copy(), replaced=[])

    def read(self, path: str, progress: Callable[[float], None] = lambda _: None) -> None:
        """A file, the files of a directory, or `-`. Raises InputError."""
        files = _files(path)
        for number, file in enumerate(files):
            name, content = "<stdin>" if file == "-" else file, _content_of(file)
            problems: list[str] = []
            try:
                for value, line, part in documents(content):
                    problems += self._take(value, f"{name}:{line}")
                    progress((number + part) / len(files))
            except DocumentError as error:
                problems.append(f"{name}: {error}")
            if problems:
                raise InputError(problems + [f"{name}: {each}" for each in lookalikes(content)])

    def add(self, bodies: Iterable[Object], place: str) -> None:
        """Objects that come from no file. Raises InputError."""
        if problems := [problem for body in bodies for problem in self._take(body, place)]:
            raise InputError(problems)

    def _take(self, value: Any, place: str) -> Iterator[str]:
        try:
            value = without_nulls(value)
            for body in _unpacked(value):
                self._take_one(body, place)
        except SettingsError as error:
            yield from (f"{place}: {fault}" for fault in error.faults)
        except _UnreadableError as error:
            yield f"{place}: {FieldError(*error.args)}"
        except RecursionError:
            yield f"{place}: is nested too deeply"

    def _take_one(self, body: Any, place: str) -> None:
        if not isinstance(body, dict):
            raise _UnreadableError(
                "", f"expected an object with a kind, but found {repr(body)[:60]}"
            )
        name, version = body.get("kind"), body.get("apiVersion")
        if _holds_settings(body):
            self._take_settings(body, place)
        elif not (name and isinstance(name, str) and isinstance(version, str)):
            wanted = "apiVersion" if name and isinstance(name, str) else "kind"
            raise _UnreadableError(
                wanted, "is missing: every object needs an apiVersion and a kind"
            )
        elif name == kinds.CONFIG_MAP.name and _is_autoscaler_status(body):
            self._put(kinds.CONFIG_MAP, body, place)
        elif kind := _kind_of(name, version):
            self._put(kind, body, place)
        else:
            self.left_out[f"{name} ({version})"] += 1

    def use_settings(self, settings: Object) -> None:
        """They make up for all that a snapshot lacks, except what only the autoscaler knows."""
        self.settings, self.has_settings = settings, True
        self.omissions = tuple(each for each in self.omissions if each == GROUP_SIZES)

    def _take_settings(self, body: Object, place: str) -> None:
        status, metadata = body.get("status"), body.get("metadata")
        if isinstance(status, dict) and isinstance(effective := status.get("effective"), dict):
            # What a live scheduler applies includes its file and its flags.
            given = {name: effective.get(name) for name in POLICY_SETTINGS}
            spec = {k: each.get("value") for k, each in given.items() if isinstance(each, dict)}
            body = body | {"spec": without_credentials(spec)}
        self.use_settings(read_settings(msgspec.json.encode(body)))
        annotations = metadata.get("annotations") if isinstance(metadata, dict) else None
        if isinstance(annotations, dict) and keys.SNAPSHOT_TIME in annotations:
            self.snapshot_time = str(annotations[keys.SNAPSHOT_TIME]), place
            listed = str(annotations.get(keys.SNAPSHOT_LEFT_OUT, "[]"))
            try:
                self.omissions = msgspec.json.decode(listed, type=tuple[Omission, ...])
            except msgspec.DecodeError as error:
                path = f"metadata.annotations[{keys.SNAPSHOT_LEFT_OUT}]"
                raise InputError([f"{place}: {path}: {error}"]) from None

    def _put(self, kind: Kind, body: Object, place: str) -> None:
        metadata = body.get("metadata")
        if not isinstance(metadata, dict):
            raise _UnreadableError("metadata", f"is missing: give the {kind.name} a name there")
        if not metadata.get("name") and (prefix := metadata.get("generateName")):
            metadata["name"] = f"{prefix}{len(self.objects):05}"
        if kind.namespaced:
            metadata["namespace"] = metadata.get("namespace") or "default"
        else:
            metadata.pop("namespace", None)
        for part in ("name", "namespace")[: 1 + kind.namespaced]:
            if not (metadata.get(part) and isinstance(metadata[part], str)):
                raise _UnreadableError(
                    f"metadata.{part}", f"give the {kind.name} a {part}, as text"
                )
        key = object_key(metadata.get("namespace"), metadata["name"])
        is_stored = "uid" in metadata
        if old := self.objects.get((kind, key)):
            body = _applied(old.body, body)
            if body != old.body:
                self.replaced.append(f"{kind.name} {key} of {place} replaces that of {old.place}")
        self.objects[kind, key] = Manifest(kind, key, body, place, is_stored)


def settings_in(file: str) -> Object:
    """Raises InputError."""
    try:
        return read_settings(_content_of(file))
    except SettingsError as error:
        raise InputError([f"{file}: {fault}" for fault in error.faults]) from None


def _content_of(file: str) -> bytes:
    try:
        with sys.stdin.buffer if file == "-" else Path(file).open("rb") as stream:
            content: bytes = stream.read(_LARGEST_FILE_BYTES + 1)
    except OSError as error:
        raise InputError([f"{file}: {error.strerror}"]) from None
    except ValueError:
        raise InputError(["-: standard input can be read only once"]) from None
    if len(content) > _LARGEST_FILE_BYTES:
        raise InputError([f"{file}: exceeds {_LARGEST_FILE_BYTES >> 20} MiB; split it"])
    return content


def _files(path: str) -> list[str]:
    """As with kubectl, a directory's own files, and not those of the directories in it."""
    try:
        if path == "-" or not Path(path).is_dir():
            return [path]
        inside = [each for each in Path(path).iterdir() if not each.name.startswith(".")]
    except OSError as error:
        raise InputError([f"{path}: {error.strerror}"]) from None
    if files := [each for each in inside if each.suffix.lower() in _SUFFIXES and each.is_file()]:
        return sorted(map(str, files))
    raise InputError([f"{path}: holds no file that ends in {', '.join(_SUFFIXES)}"])


def _unpacked(value: Any) -> Iterator[Any]:
    """The items of a list such as NodeList, straight from the API, do not repeat their kind."""
    if isinstance(value, list):
        for item in value:
            yield from _unpacked(item)
    elif isinstance(value, dict) and str(value.get("kind")).endswith("List"):
        if not isinstance(items := value.get("items", []), list):
            raise _UnreadableError("items", "should be a list")
        name = value["kind"].removesuffix("List")
        typed = {"apiVersion": value.get("apiVersion"), "kind": name} if name else {}
        for item in items:
            yield from _unpacked(typed | item if isinstance(item, dict) else item)
    else:
        yield value


def _kind_of(name: str, version: str) -> Kind | None:
    """None for a kind that has no part in a simulation."""
    if kind := _BY_VERSION.get((name, version)):
        return kind
    kind, group = _BY_NAME.get(name), version.rpartition("/")[0]
    if kind and (group == kind.group or (kind.group and (not group or "volcano" in group))):
        raise _UnreadableError("apiVersion", f"should be {kind.api_version} for a {name}")
    if not kind and (meant := [each for each in _BY_NAME if each.lower() == name.lower()]):
        raise _UnreadableError("kind", suggestion(name, meant))
    return None


def _holds_settings(body: Object) -> bool:
    if body.get("kind") == kinds.CONFIG_MAP.name:
        return isinstance(data := body.get("data"), dict) and "volcano-scheduler.conf" in data
    if "kind" not in body:
        return not body.keys().isdisjoint(POLICY_SETTINGS)
    return body["kind"] in (kinds.SCHEDULER_CONFIG.name, "KubeSchedulerConfiguration")


def _is_autoscaler_status(body: Object) -> bool:
    return isinstance(data := body.get("data"), dict) and isinstance(data.get("status"), str)


def _applied(old: Object, new: Object) -> Object:
    """What the API server set stays, so that a snapshot's object can be given a new spec."""
    metadata = {k: v for k, v in old["metadata"].items() if k in ("uid", "creationTimestamp")}
    status = {"status": old["status"]} if "status" in old else {}
    return status | new | {"metadata": metadata | new["metadata"]}
