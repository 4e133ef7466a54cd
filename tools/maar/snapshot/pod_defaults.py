"""What the API server and its admission plugins fill into a new pod."""

from collections.abc import Iterator
from contextlib import contextmanager

from maar.api import kinds
from maar.api.kinds import Object
from maar.snapshot.snapshot import Snapshot

_DEFAULT_TOLERATIONS = [
    {"key": f"node.kubernetes.io/{state}", "operator": "Exists", "effect": "NoExecute"}
    for state in ("not-ready", "unreachable")
]


class PodRefusedError(Exception):
    """The API server would not create the pod."""


@contextmanager
def refusing_malformed() -> Iterator[None]:
    """For work on a pod from a Job's template: it may be any tenant's, and never checked."""
    try:
        yield
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise PodRefusedError(f"its template does not make a valid pod: {error}") from None


class PodDefaults:
    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        classes = snapshot.of(kinds.PRIORITY_CLASS).values()
        defaults = (each for each in classes if each.get("globalDefault"))
        self._default_class = min(defaults, key=lambda each: each["value"], default=None)
        self._limits: dict[str, list[Object]] = {}
        for body in snapshot.of(kinds.LIMIT_RANGE).values():
            limits = body.get("spec", {}).get("limits", ())
            ours = (each for each in limits if each["type"] == "Container")
            self._limits.setdefault(body["metadata"]["namespace"], []).extend(ours)

    def fill(self, pod: Object) -> None:
        """Changes the pod. Raises PodRefusedError."""
        spec, metadata = pod["spec"], pod["metadata"]
        spec["tolerations"] = [*spec.get("tolerations", ()), *_DEFAULT_TOLERATIONS]
        for claim in spec.get("resourceClaims", ()):
            if not (len(claim) == 2 and all(isinstance(each, str) for each in claim.values())):
                raise PodRefusedError(
                    "give each of its resourceClaims a name, and one of resourceClaimName and"
                    " resourceClaimTemplateName"
                )
        self._fill_priority(spec)
        self._fill_runtime(spec)
        for container in (*spec["containers"], *spec.get("initContainers", ())):
            for limit in self._limits.get(metadata["namespace"], ()):
                _fill_resources(container.setdefault("resources", {}), limit)
            for port in container.get("ports", ()) if spec.get("hostNetwork") else ():
                port["hostPort"] = port.get("hostPort") or port.get("containerPort", 0)
        for term in _peer_terms(spec.get("affinity", {})):
            _merge_label_keys(term, metadata.get("labels", {}))

    def _fill_priority(self, spec: Object) -> None:
        found = self._default_class
        if name := spec.get("priorityClassName"):
            found = self._snapshot.of(kinds.PRIORITY_CLASS).get(name)
            if found is None:
                raise PodRefusedError(f'PriorityClass "{name}" does not exist; create it')
        if found:
            spec["priorityClassName"], spec["priority"] = found["metadata"]["name"], found["value"]
        spec["preemptionPolicy"] = (found or {}).get("preemptionPolicy", "PreemptLowerPriority")

    def _fill_runtime(self, spec: Object) -> None:
        """A class that the input lacks is taken to add nothing, as `nvidia` does not."""
        if found := self._snapshot.of(kinds.RUNTIME_CLASS).get(spec.get("runtimeClassName", "")):
            scheduling = found.get("scheduling", {})
            spec["overhead"] = found.get("overhead", {}).get("podFixed", {})
            spec["nodeSelector"] = spec.get("nodeSelector", {}) | scheduling.get("nodeSelector", {})
            spec["tolerations"] += scheduling.get("tolerations", ())


def _fill_resources(resources: Object, limit: Object) -> None:
    """A container's own limit stands in for its request before a LimitRange's defaults do."""
    own, default = resources.get("limits", {}), limit.get("max", {}) | limit.get("default", {})
    requests = limit.get("min", {}) | default | limit.get("defaultRequest", {})
    requests |= own | resources.get("requests", {})
    resources.update(requests=requests, limits=default | own)


def _peer_terms(affinity: Object) -> Iterator[Object]:
    for part in ("podAffinity", "podAntiAffinity"):
        framework = affinity.get(part, {})
        yield from framework.get("requiredDuringSchedulingIgnoredDuringExecution", ())
        for each in framework.get("preferredDuringSchedulingIgnoredDuringExecution", ()):
            yield each["podAffinityTerm"]


def _merge_label_keys(term: Object, labels: dict[str, str]) -> None:
    if "labelSelector" not in term:
        return
    for part, operator in (("matchLabelKeys", "In"), ("mismatchLabelKeys", "NotIn")):
        for key in filter(labels.__contains__, term.get(part, ())):
            expression = {"key": key, "operator": operator, "values": [labels[key]]}
            term["labelSelector"].setdefault("matchExpressions", []).append(expression)
