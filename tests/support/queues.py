"""Queues that last for one test, and Commands for them."""

from maar.api import keys, kinds
from tests.support import objects
from tests.support.waiting import wait_until


class Queues:
    def __init__(self, kube, *, prefix=""):
        self._kube = kube
        self._prefix = prefix
        self._names = []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for name in reversed(self._names):
            self._kube.delete(kinds.QUEUE, name)

    def name(self, short):
        return self._prefix + short

    def add(self, short, *, annotations=None, **spec):
        """Returns its full name, once it has a state."""
        name = self.name(short)
        body = objects.queue(name, **spec)
        body["metadata"]["annotations"] = annotations
        self._kube.create(kinds.QUEUE, body)
        self._names.append(name)
        wait_until(lambda: self.states().get(name))
        return name

    def command(self, queue, action, *, namespace="default"):
        """As vcctl sends it. Returns the Command's name."""
        uid = (self._kube.get(kinds.QUEUE, queue) or {}).get("metadata", {}).get("uid", "unknown")
        target = {"apiVersion": kinds.QUEUE.api_version, "kind": "Queue", "name": queue, "uid": uid}
        metadata = {"namespace": namespace, "generateName": f"{queue}-{action.lower()}-"}
        if uid != "unknown":
            metadata["ownerReferences"] = [target]
        body = {"metadata": metadata, "action": action, "target": target}
        return self._kube.create(kinds.COMMAND, body)["metadata"]["name"]

    def states(self):
        queues = self._kube.list(kinds.QUEUE)
        return {each["metadata"]["name"]: each.get("status", {}).get("state") for each in queues}

    def wait_for(self, states):
        __tracebackhide__ = True
        wait_until(lambda: states.items() <= self.states().items(), describe=self.states)

    def marked(self):
        """Those of this test that are closed by a parent."""
        return {
            each["metadata"]["name"]
            for each in self._kube.list(kinds.QUEUE)
            if each["metadata"].get("annotations", {}).get(keys.CLOSED_BY_PARENT) == "true"
        } & set(self._names)
