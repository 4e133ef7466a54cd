"""Cordons, taints, node selectors, node affinity and scheduling gates."""

from tests.differential.scene import RACK, ZONE, a_few, some

EFFECTS = ["NoSchedule", "NoExecute", "PreferNoSchedule"]
TAINT_KEYS = ["gpu", "spot"]
VALUES = {ZONE: ["a", "b", "c"], RACK: ["1", "2", "3", ""], "size": ["08", "16", "large"]}


def add(scene, rng):
    for node in scene.nodes:
        if rng.random() < 0.7:
            node["metadata"]["labels"]["size"] = rng.choice(VALUES["size"])
        node["spec"]["unschedulable"] = rng.random() < 0.08
        node["spec"]["taints"] = [
            {"key": key, "value": rng.choice(["", "x", "y"]), "effect": rng.choice(EFFECTS)}
            for key in some(rng, TAINT_KEYS, 0.15)
        ]
    for pod in some(rng, scene.questions, 0.5):
        pod["spec"]["tolerations"] = [_toleration(rng) for _ in range(rng.randint(1, 3))]
    for pod in some(rng, scene.questions, 0.1):
        key = rng.choice([ZONE, RACK])
        pod["spec"]["nodeSelector"] = {key: rng.choice(VALUES[key])}
    names = [node["metadata"]["name"] for node in scene.nodes] + ["vanished"]
    for pod in some(rng, scene.questions, 0.25):
        terms = {"nodeSelectorTerms": [_term(rng, names) for _ in range(rng.randint(1, 3))]}
        required = {"requiredDuringSchedulingIgnoredDuringExecution": terms}
        pod["spec"].setdefault("affinity", {})["nodeAffinity"] = required
    for pod in some(rng, scene.questions, 0.01):
        pod["spec"]["schedulingGates"] = [{"name": "example.com/later"}]


def _toleration(rng):
    toleration = {"key": rng.choice([*TAINT_KEYS, "node.kubernetes.io/unschedulable", ""])}
    if toleration["key"] and rng.random() < 0.5:
        toleration |= {"operator": rng.choice(["", "Equal"]), "value": rng.choice(["", "x", "y"])}
    else:
        toleration["operator"] = "Exists"
    return toleration | {"effect": rng.choice(["", "", *EFFECTS])}


def _term(rng, names):
    name = {"key": "metadata.name"}
    return {
        "matchExpressions": [_expression(rng) for _ in range(rng.choice([0, 1, 1, 2]))],
        "matchFields": [
            name | {"operator": rng.choice(["In", "NotIn"]), "values": [rng.choice(names)]}
            for _ in range(rng.choice([0, 0, 0, 1, 2]))
        ],
    }


def _expression(rng):
    operator = rng.choice(["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"])
    key = rng.choice(list(VALUES))
    values = VALUES[key]
    if operator in ("Gt", "Lt"):
        key, values = rng.choice([RACK, "size"]), [rng.choice(["2", "8", "010", "large"])]
    values = [] if "Exist" in operator else a_few(rng, values)
    return {"key": key, "operator": operator, "values": values}
