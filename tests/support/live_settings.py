"""Changing a running scheduler's settings: the SchedulerConfig, and mounted ConfigMaps."""

import time

from maar.api import kinds
from maar.api.schedulerconfig import CONFIG_NAME
from tests.support.waiting import wait_until


def status_of(kube):
    """As it is now, which may be about an earlier spec."""
    return kube.get(kinds.SCHEDULER_CONFIG, CONFIG_NAME).get("status", {})


def current_status(kube, *, describe=lambda: ""):
    """Waits until there is one about the present spec, whether that is applied or refused."""

    def current():
        body = kube.get(kinds.SCHEDULER_CONFIG, CONFIG_NAME)
        assert body
        status = body.get("status", {})
        return status.get("observedGeneration") == body["metadata"]["generation"] and status

    return wait_until(current, describe=describe)


def change(kube, *, describe=lambda: "", **spec):
    """Patches the spec, and returns the status that answers it."""
    kube.patch(kinds.SCHEDULER_CONFIG, CONFIG_NAME, {"spec": spec})
    return current_status(kube, describe=describe)


def condition(status, type="Applied"):
    return next(each for each in status["conditions"] if each["type"] == type)


def mount(folder, files):
    """Updates the folder as a kubelet updates a mounted ConfigMap."""
    version = folder / f"..{time.time_ns()}"
    version.mkdir(parents=True)
    for name, text in files.items():
        (version / name).write_text(text)
    (folder / "..data_tmp").symlink_to(version.name)
    (folder / "..data_tmp").replace(folder / "..data")
    for name in files:
        if not (folder / name).is_symlink():
            (folder / name).symlink_to(f"..data/{name}")
