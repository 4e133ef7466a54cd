"""Submitting a Job to a real cluster, and following it there."""

from maar.api import keys, kinds
from tests.support import objects
from tests.support.actions import end_pod
from tests.support.waiting import wait_until


class SubmittedJob:
    """Methods name its pods without the Job's name: `worker-0`."""

    def __init__(self, kube, namespace, *tasks, name="j", **spec):
        self._kube = kube
        self.namespace, self.name, self.key = namespace, name, f"{namespace}/{name}"
        body = objects.job(name, namespace, tasks=list(tasks), **spec)
        uid = self.uid = kube.create(kinds.JOB, body)["metadata"]["uid"]
        self.owner = {"apiVersion": kinds.JOB.api_version, "kind": "Job", "name": name, "uid": uid}

    def get(self):
        return self._kube.get(kinds.JOB, self.key)

    def status(self):
        return self.get().get("status", {})

    def group(self):
        return self._kube.get(kinds.POD_GROUP, f"{self.key}-{self.uid}")

    def pods(self):
        selector = f"{keys.JOB_NAME}={self.name}"
        return {
            pod["metadata"]["name"].removeprefix(f"{self.name}-"): pod
            for pod in self._kube.list(kinds.POD, self.namespace, labelSelector=selector)
        }

    def pod_uids(self):
        return {name: pod["metadata"]["uid"] for name, pod in self.pods().items()}

    def end(self, pod, exit_code=0):
        end_pod(self._kube, f"{self.key}-{pod}", exit_code)

    def delete_pod(self, pod):
        self._kube.delete(kinds.POD, f"{self.key}-{pod}")

    def command(self, action):
        """As vcctl sends it."""
        metadata = {
            "namespace": self.namespace,
            "generateName": f"{self.name}-{action.lower()}-",
            "ownerReferences": [self.owner],
        }
        body = {"metadata": metadata, "action": action, "target": self.owner}
        self._kube.create(kinds.COMMAND, body)

    def wait_for(self, phase, *, saying="", **counters):
        """Returns the status. Counters have their API names."""
        __tracebackhide__ = True

        def reached():
            status = self.status()
            state = status.get("state", {})
            assert (state.get("phase"), saying in state.get("message", "")) == (phase, True)
            assert {name: status.get(name, 0) for name in counters} == counters
            return status

        return wait_until(reached, describe=self.status)
