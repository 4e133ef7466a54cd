"""Host ports, pod affinity and anti-affinity, and topology spread."""

from maar.api.selectors import matches, selector_of
from maar.local.tools import kubernetes_minor
from tests.differential.scene import HOSTNAME, NAMESPACES, RACK, ZONE, a_few, some

POD_LABELS = {"app": ["web", "db"], "tier": ["1", "2", ""]}
NAMESPACE_LABELS = {"team": ["x", "y"]}
TOPOLOGIES = [ZONE, RACK, HOSTNAME]
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
SEES_SIDECAR_PORTS = kubernetes_minor() >= 34
"""An older kube-scheduler overlooks the host ports of sidecars."""
MISREADS_NAMESPACES = kubernetes_minor() >= 34
"""A regression: a waiting pod's namespaceSelector is also tried on an empty set of labels."""


def add(scene, rng):
    pods = scene.residents + scene.questions
    for namespace in scene.namespaces:
        namespace["metadata"].setdefault("labels", {}).update(_labels(rng, NAMESPACE_LABELS))
    for pod in pods:
        pod["metadata"]["labels"] |= _labels(rng, POD_LABELS | {"run": ["1", "2"]})
    for pod in some(rng, pods, 0.25):
        _open_port(pod["spec"], rng)
    for side, chosen in (
        ("podAffinity", some(rng, pods, 0.25)),
        ("podAntiAffinity", some(rng, scene.questions, 0.25) + some(rng, scene.residents, 0.15)),
    ):
        for pod in chosen:
            is_waiting = "nodeName" not in pod["spec"]
            terms = [_term(rng, is_waiting=is_waiting) for _ in range(rng.choice([1, 1, 2]))]
            pod["spec"].setdefault("affinity", {})[side] = {REQUIRED: terms}
    for pod in some(rng, scene.questions, 0.45):
        constraints = [_constraint(rng, label) for label in a_few(rng, TOPOLOGIES)]
        pod["spec"]["topologySpreadConstraints"] = constraints


def _labels(rng, choices):
    return {key: rng.choice(values) for key, values in some(rng, choices.items(), 0.8)}


def _open_port(spec, rng):
    port = {
        "containerPort": rng.choice([80, 80, 81]),
        "protocol": rng.choice(["TCP", "TCP", "UDP"]),
    }
    port["hostIP"] = rng.choice(["", "0.0.0.0", "127.0.0.1", "127.0.0.2", "::"])
    if rng.random() < 0.2:
        spec["hostNetwork"] = True
    elif rng.random() < 0.9:
        port["hostPort"] = port["containerPort"]
    if rng.random() < 0.3:
        kind = {"restartPolicy": "Always"} if rng.random() < 0.5 and SEES_SIDECAR_PORTS else {}
        container = {"name": "listener", "image": "busybox", "ports": [port]} | kind
        spec.setdefault("initContainers", []).append(container)
    else:
        spec["containers"][0]["ports"] = [port]


def _selector(rng, choices):
    draw = rng.random()
    if draw < 0.15:
        return {} if draw < 0.1 else None
    selector = {"matchLabels": {}, "matchExpressions": []}
    for key in a_few(rng, list(choices), rng.choice([1, 2])):
        operator = rng.choice(["=", "=", "In", "NotIn", "Exists", "DoesNotExist"])
        if operator == "=":
            selector["matchLabels"][key] = rng.choice(choices[key])
        else:
            values = [] if "Exist" in operator else rng.choices(choices[key], k=rng.randint(1, 2))
            selector["matchExpressions"] += [{"key": key, "operator": operator, "values": values}]
    return selector


def _term(rng, *, is_waiting):
    term = {"topologyKey": rng.choice(TOPOLOGIES), "labelSelector": _selector(rng, POD_LABELS)}
    if rng.random() < 0.25:
        term["namespaces"] = a_few(rng, NAMESPACES)
    if rng.random() < 0.35:
        term["namespaceSelector"] = _selector(rng, NAMESPACE_LABELS)
        chooser = selector_of(term["namespaceSelector"])
        if MISREADS_NAMESPACES and is_waiting and chooser and matches(chooser, {}):
            del term["namespaceSelector"]
    if term["labelSelector"] is not None and rng.random() < 0.3:
        term[rng.choice(["matchLabelKeys", "mismatchLabelKeys"])] = ["run"]
    return term


def _constraint(rng, label):
    constraint = {
        "topologyKey": label,
        "maxSkew": rng.choice([1, 1, 1, 2, 3]),
        "labelSelector": _selector(rng, POD_LABELS),
        "whenUnsatisfiable": "DoNotSchedule" if rng.random() < 0.9 else "ScheduleAnyway",
    }
    for policy in some(rng, ["nodeAffinityPolicy", "nodeTaintsPolicy"], 0.6):
        constraint[policy] = rng.choice(["Honor", "Ignore"])
    if constraint["whenUnsatisfiable"] == "DoNotSchedule" and rng.random() < 0.3:
        constraint["minDomains"] = rng.randint(1, 5)
    if constraint["labelSelector"] is not None and rng.random() < 0.25:
        constraint["matchLabelKeys"] = ["run"]
    return constraint
