"""Reading Kubernetes Events."""

from maar.api import kinds
from tests.support.waiting import wait_until


def wait_for_event(kube, namespace, name, reason, containing=""):
    """The message of such an Event about an object whose name starts with `name`."""
    __tracebackhide__ = True

    def events():
        return [
            (event["reason"], event["message"])
            for event in kube.list(kinds.EVENT, namespace)
            if event["involvedObject"]["name"].startswith(name)
        ]

    def find():
        return next((text for why, text in events() if why == reason and containing in text), None)

    return wait_until(find, describe=events)
