"""Puts one sample to a cluster, with what it needs, and takes it away again."""

import json
import re
import subprocess
from contextlib import ExitStack

from maar.api import keys, kinds
from maar.api.schedulerconfig import CONFIG_NAME
from maar.operator.hypernode import settings as discovery
from maar.webhooks.rules.ignored import ignored_in_config_map, ignored_in_pod
from tests.compatibility.samples import SETTINGS, UNREADABLE
from tests.compatibility.unread import unread_in, volcano_keys
from tests.compatibility.verdicts import UNSUPPORTED, Outcome, Verdict, known_fault, refusal
from tests.support import live_settings, objects
from tests.support.actions import create_namespace, remove_work
from tests.support.waiting import wait_until

_PRIORITY_CLASS = {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "value": 1}
_WITH_PODS = ("Pod", "Deployment", "ReplicaSet", "StatefulSet")
_STARTS_A_GANG = (*_WITH_PODS, "Job", "JobFlow")
_NEEDED_BY_OTHERS = ("JobTemplate", "ResourceClaim", "ResourceClaimTemplate")
_LOG_LINE = re.compile(r"[IWE]\d{4} ")
_HARMLESS = re.compile("deprecated|has no effect unless the scheduler|can never start")
"""Kubernetes' own warnings, and those that ask for a plugin or for room, as Volcano needs too."""
_SETTLED = ("Running", "Completed")
_LACKS = ("Unschedulable", "WaitingForDevices")
"""The reasons of a pod that other hardware would start."""


class RefusedError(Exception):
    pass


class Trial:
    def __init__(self, cluster, sample, neighbours):
        self._cluster, self._kube = cluster, cluster.kube
        self._sample, self._neighbours = sample, neighbours
        self._undo = ExitStack()
        self._namespace = "default"

    def verdict(self):
        sample = self._sample
        if sample.kind == UNREADABLE:
            return Verdict(Outcome.FAULTY, "is not YAML")
        try:
            with self._undo:
                if sample.kind == SETTINGS:
                    return self._try_settings()
                if sample.kind == "ConfigMap":
                    return _judge_config_map(sample.body)
                return self._try_manifest() if _is_volcanos(sample) else Verdict(Outcome.FOREIGN)
        except RefusedError as error:
            return refusal(sample, str(error))

    def _try_settings(self):
        spec = self._sample.body
        kind = kinds.SCHEDULER_CONFIG
        body = {"apiVersion": kind.api_version, "kind": kind.name, "spec": spec}
        body["metadata"] = self._kube.get(kind, CONFIG_NAME)["metadata"]
        del body["metadata"]["resourceVersion"]
        # The scheduler would call an address that a sample gives, and that is not ours to call.
        is_dry = "://" in json.dumps(spec)
        warnings = self._kubectl("replace", body, *["--dry-run=server"] * is_dry)
        if not is_dry:
            self._undo.callback(live_settings.change, self._kube, **dict.fromkeys(spec))
            applied = live_settings.condition(live_settings.current_status(self._kube))
            if applied["status"] != "True":
                raise RefusedError(applied["message"])
        return self._of_warnings(warnings) or Verdict(Outcome.WORKS)

    def _try_manifest(self):
        sample = self._sample
        self._namespace = create_namespace(self._kube)
        body = json.loads(json.dumps(sample.body, default=str))
        pod = body if sample.kind == "Pod" else body.get("spec", {}).get("template")
        if sample.kind in _WITH_PODS:
            pod["spec"].setdefault("schedulerName", keys.SCHEDULER_NAME)
        self._supply(body)
        warnings = self._create(body)
        self._undo.callback(remove_work, self._kube, self._namespace)
        if sample.kind in _WITH_PODS:
            # No hook sees pods. These are the lines of `maar doctor`.
            warnings += ignored_in_pod(pod)
        if verdict := self._of_warnings(warnings):
            return verdict
        if unread := unread_in(body):
            return Verdict(Outcome.IGNORED, f"nothing reads {', '.join(unread)}")
        if sample.kind not in _STARTS_A_GANG:
            return Verdict(Outcome.WORKS)
        try:
            return wait_until(self._fate_of_gang)
        except AssertionError:
            return Verdict(Outcome.IGNORED, f"its gang neither runs nor waits: {self._reasons()}")

    def _of_warnings(self, warnings):
        for warning in warnings:
            if UNSUPPORTED.search(warning):
                return Verdict(Outcome.NAMED, warning)
        own = [each for each in warnings if not _HARMLESS.search(each)]
        if unexplained := [each for each in own if not known_fault(self._sample, each)]:
            return Verdict(Outcome.IGNORED, "; ".join(unexplained))
        return known_fault(self._sample, own[0]) if own else None

    def _fate_of_gang(self):
        groups = self._kube.list(kinds.POD_GROUP, self._namespace)
        if any(each.get("status", {}).get("phase") in _SETTLED for each in groups):
            return Verdict(Outcome.WORKS)
        for reason, message in self._reasons():
            if UNSUPPORTED.search(message):
                return Verdict(Outcome.NAMED, message)
            if reason in _LACKS:
                return Verdict(Outcome.WAITS, message)
        return None

    def _reasons(self):
        pods = self._kube.list(kinds.POD, self._namespace)
        said = [each for pod in pods for each in pod["status"].get("conditions", ())]
        jobs = self._kube.list(kinds.JOB, self._namespace)
        said += [job.get("status", {}).get("state", {}) for job in jobs]
        return sorted(
            {(c["reason"], c["message"]) for c in said if {"reason", "message"} <= c.keys()}
        )

    def _supply(self, body):
        """What it names comes from its page or folder, or else is made up."""
        for name in sorted(
            {*_values(body, "queue"), *_values(body, keys.QUEUE_NAME), *_values(body, "parent")}
        ):
            self._supply_queue(name)
        for name in sorted(set(_values(body, "priorityClassName"))):
            self._create(_PRIORITY_CLASS | {"metadata": {"name": name}})
        for name in _values(body, "serviceAccountName"):
            account = {"metadata": {"name": name, "namespace": self._namespace}}
            self._kube.apply(kinds.SERVICE_ACCOUNT, account)
        named = {
            each
            for key in ("name", "resourceClaimName", "resourceClaimTemplateName")
            for each in _values(body.get("spec"), key)
        }
        for each in self._neighbours:
            if each.kind in _NEEDED_BY_OTHERS and each.name in named and each is not self._sample:
                self._create(each.body)

    def _supply_queue(self, name):
        if self._kube.get(kinds.QUEUE, name):
            return
        known = [each for each in self._neighbours if (each.kind, each.name) == ("Queue", name)]
        position = self._neighbours.index
        known.sort(key=lambda each: abs(position(each) - position(self._sample)))
        typed = {"apiVersion": kinds.QUEUE.api_version, "kind": kinds.QUEUE.name}
        body = known[0].body if known else typed | objects.queue(name)
        if parent := body.get("spec", {}).get("parent"):
            self._supply_queue(parent)
        self._create(body)

    def _create(self, body):
        """Returns the warnings."""
        dropped = ("namespace", "ownerReferences", "resourceVersion", "uid")
        metadata = {key: each for key, each in body["metadata"].items() if key not in dropped}
        body = body | {"metadata": metadata}
        if body["kind"] == "Queue" and (stored := self._kube.get(kinds.QUEUE, metadata["name"])):
            # `root` and `default` are there already.
            del stored["metadata"]["resourceVersion"]
            self._undo.callback(self._kubectl, "replace", stored)
            return self._kubectl("replace", body)
        warnings = self._kubectl("create", body)
        if "name" in metadata and body["kind"] not in (*_WITH_PODS, "Job"):
            self._undo.callback(self._kubectl, "delete", body, "--wait=false", "--ignore-not-found")
        return warnings

    def _kubectl(self, verb, body, *flags):
        lenient = ["--validate=warn"] * (verb != "delete")
        result = subprocess.run(
            [self._cluster.tools["kubectl"], verb, "-f-", "-n", self._namespace, *lenient, *flags],
            env=self._kube.environment,
            input=json.dumps(body, default=str),
            capture_output=True,
            text=True,
        )
        said = [each for each in result.stderr.splitlines() if not _LOG_LINE.match(each)]
        if result.returncode:
            raise RefusedError(" ".join(said))
        return [each.removeprefix("Warning: ") for each in said]


def _is_volcanos(sample):
    """Of one of its kinds, or pods that it is to schedule."""
    body = sample.body
    is_for_it = keys.SCHEDULER_NAME in _values(body, "schedulerName") or any(volcano_keys(body))
    return "volcano.sh/" in body["apiVersion"] or (sample.kind in _WITH_PODS and is_for_it)


def _judge_config_map(body):
    """With the functions of the operator and of `maar doctor`, as no hook sees a ConfigMap."""
    if text := body["data"].get(discovery.KEY):
        found = discovery.read_discovery(text)
        if found.faults:
            raise RefusedError("; ".join(map(str, found.faults)))
        if found.unsupported:
            return Verdict(Outcome.NAMED, f"not supported: {', '.join(found.unsupported)}")
        return Verdict(Outcome.WORKS)
    if warnings := list(ignored_in_config_map(body)):
        return Verdict(Outcome.NAMED, warnings[0])
    is_volcanos = body["metadata"]["name"].startswith("volcano-")
    return Verdict(Outcome.IGNORED if is_volcanos else Outcome.FOREIGN)


def _values(value, key):
    """The texts under that key, at any depth."""
    if isinstance(value, dict):
        if isinstance(value.get(key), str) and value[key]:
            yield value[key]
        value = list(value.values())
    for each in value if isinstance(value, list) else ():
        yield from _values(each, key)
