"""How a step's patch is merged into its template."""

from copy import deepcopy

import pytest

from maar.jobs.workflows.patches import patched


def task(name="w", **container):
    return {"name": name, "template": {"spec": {"containers": [{"name": "main", **container}]}}}


def with_tasks(*tasks):
    return {"tasks": list(tasks)}


A, B = {"name": "A", "value": "1"}, {"name": "B", "value": "2"}
SECRET_A = {"name": "A", "valueFrom": {"secretKeyRef": {"name": "s", "key": "k"}}}
CASES = {
    "a value is replaced": (
        {"queue": "a", "maxRetry": 5},
        {"queue": "b"},
        {"queue": "b", "maxRetry": 5},
    ),
    "Volcano's defaults undo nothing": (
        {"queue": "a", "maxRetry": 5},
        {"queue": "default", "maxRetry": 3},
        {"queue": "a", "maxRetry": 5},
    ),
    "the default queue can be asked for": (
        {"queue": "a"},
        {"queue": "default"},
        {"queue": "default"},
    ),
    "plugins merge by name": (
        {"plugins": {"svc": [], "ssh": ["a"]}},
        {"plugins": {"ssh": ["b"]}},
        {"plugins": {"svc": [], "ssh": ["b"]}},
    ),
    "tasks and containers merge by name": (
        with_tasks(task("ps", image="a"), task(image="a", args=["1", "2"])),
        with_tasks(task(args=["3"]), task("new", image="b")),
        with_tasks(task("ps", image="a"), task(image="a", args=["3"]), task("new", image="b")),
    ),
    "a task without a name is the one in its position": (
        with_tasks(task(image="a")),
        with_tasks({"replicas": 4}),
        with_tasks(task(image="a") | {"replicas": 4}),
    ),
    "a variable is replaced whole": (
        with_tasks(task(env=[A, B])),
        with_tasks(task(env=[SECRET_A])),
        with_tasks(task(env=[SECRET_A, B])),
    ),
    "resources merge": (
        with_tasks(task(resources={"requests": {"cpu": 1, "memory": "1Gi"}})),
        with_tasks(task(resources={"requests": {"cpu": 2}})),
        with_tasks(task(resources={"requests": {"cpu": 2, "memory": "1Gi"}})),
    ),
    "a Job's volumes go by their paths": (
        {"volumes": [{"mountPath": "/a", "volumeClaim": {}}, {"mountPath": "/b"}]},
        {"volumes": [{"mountPath": "/a", "volumeClaimName": "c"}]},
        {"volumes": [{"mountPath": "/a", "volumeClaimName": "c"}, {"mountPath": "/b"}]},
    ),
    "a wrong shape is left for admission": (
        with_tasks(task(env=[A])),
        with_tasks(task(env="A=1")),
        with_tasks(task(env="A=1")),
    ),
}


@pytest.mark.parametrize(("spec", "patch", "wanted"), CASES.values(), ids=CASES)
def test_patched(spec, patch, wanted):
    before = deepcopy((spec, patch))
    assert patched(spec, patch) == with_tasks() | wanted
    assert (spec, patch) == before
