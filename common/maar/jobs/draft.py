"""A pod under construction."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import count

from maar.api.dns_names import LONGEST_LABEL
from maar.api.job import Task
from maar.api.kinds import Object
from maar.api.unchecked import objects_in


@dataclass(frozen=True, slots=True)
class PodDraft:
    """Adds to a copy of a template's spec, and removes nothing from it.

    The template is unchecked: admission builds a pod in order to have the API server judge it.
    So additions go after the template's own entries, which keeps the positions in the server's
    complaints true, and a part of the wrong type is left for the server to name.
    """

    job_name: str
    task: Task
    index: int
    spec: Object
    annotations: object
    """The pod's own mapping, unless the template's has the wrong type."""

    @property
    def containers(self) -> list[Object]:
        return objects_in(self.spec, "containers")

    @property
    def init_containers(self) -> list[Object]:
        return objects_in(self.spec, "initContainers")

    @property
    def all_containers(self) -> list[Object]:
        return self.containers + self.init_containers

    def security_setting(self, container: Object, name: str) -> object:
        """The container's own, or else the pod's."""
        contexts = (each.get("securityContext") for each in (container, self.spec))
        values = (each.get(name) for each in contexts if isinstance(each, dict))
        return next((value for value in values if value is not None), None)

    def set_default(self, field: str, value: str) -> None:
        if value and self.spec.get(field) in (None, ""):
            self.spec[field] = value

    def add_default_annotation(self, name: str, value: str) -> None:
        if isinstance(self.annotations, dict) and self.annotations.get(name) in (None, ""):
            self.annotations[name] = value

    def add_init_container(self, container: Object) -> None:
        if container["name"] not in _values(self.all_containers, "name"):
            _append(self.spec, "initContainers", [container])

    def add_env(self, containers: Iterable[Object], values: Mapping[str, str | Object]) -> None:
        """A value is text, or the source of a `valueFrom`. Coming last, it hides the template's."""
        for container in containers:
            added = (
                {"name": name, "value" if isinstance(value, str) else "valueFrom": value}
                for name, value in values.items()
            )
            _append(container, "env", added)

    def add_default_env(self, containers: Iterable[Object], name: str, value: str) -> None:
        """Gives way to the template's."""
        unset = (
            each for each in containers if name not in _values(objects_in(each, "env"), "name")
        )
        self.add_env(unset, {name: value})

    def add_port(self, containers: Iterable[Object], name: str, number: int) -> None:
        for container in containers:
            # On the host's network each port is a host port, which a pod may claim only once.
            rivals = self.all_containers if self.spec.get("hostNetwork") else [container]
            if any(_serves(rival, number) for rival in rivals):
                continue
            is_free = name not in _values(objects_in(container, "ports"), "name")
            port: Object = {"name": name} if is_free else {}
            _append(container, "ports", [port | {"containerPort": number}])

    def mount(self, containers: Iterable[Object], volume: str, path: str, **options: str) -> None:
        """Gives way to what a container mounts there already."""
        for container in containers:
            own = _values(objects_in(container, "volumeMounts"), "mountPath")
            if path.rstrip("/") not in {each.rstrip("/") for each in own}:
                _append(container, "volumeMounts", [{"name": volume, "mountPath": path, **options}])

    def insist_on_mount(self, volume: str, path: str) -> None:
        """The API server refuses a clash with the template, so data never goes astray."""
        for container in self.containers:
            own = objects_in(container, "volumeMounts")
            if not any((each.get("name"), each.get("mountPath")) == (volume, path) for each in own):
                _append(container, "volumeMounts", [{"name": volume, "mountPath": path}])

    def add_volume(self, purpose: str, source: Object) -> str:
        """Returns its name: `<job>-<purpose>`, changed as far as needed to be valid and unused."""
        volumes = objects_in(self.spec, "volumes")
        for volume in volumes:
            if isinstance(name := volume.get("name"), str) and volume == {"name": name, **source}:
                return name
        taken = _values(volumes, "name")
        stem = self.job_name.replace(".", "-") or "job"
        endings = (f"-{purpose}-{attempt}" if attempt else f"-{purpose}" for attempt in count())
        names = (stem[: LONGEST_LABEL - len(ending)] + ending for ending in endings)
        unused = next(name for name in names if name not in taken)
        _append(self.spec, "volumes", [{"name": unused, **source}])
        return unused


def _serves(container: Object, number: int) -> bool:
    return any(port.get("containerPort") == number for port in objects_in(container, "ports"))


def _values(entries: Iterable[Object], field: str) -> set[str]:
    return {value for entry in entries if isinstance(value := entry.get(field), str)}


def _append(parent: Object, field: str, entries: Iterable[Object]) -> None:
    if parent.get(field) is None:
        parent[field] = []
    if isinstance(parent[field], list):
        parent[field].extend(entries)
