"""The scheduler's core, in virtual time, with just enough of a cluster played around it."""

import math
from collections import Counter
from itertools import count

import msgspec
import yaml

from maar.api import keys, kinds
from maar.api.podgroup import PodGroup
from maar.api.policy import Policy, default_policy
from maar.api.quantity import add_to, format_amounts
from maar.api.queue import Queue
from maar.api.times import format_time
from maar.api.views import NodeView, PodView
from maar.pods.requests import pod_requests, template_spec
from maar.scheduler import decisions
from maar.scheduler.actions.starts.predictor import predict_starts
from maar.scheduler.cache.admission import bind_annotations
from maar.scheduler.effects import Effects
from maar.scheduler.plugin_loader import PluginLoader
from maar.scheduler.runtime.status import group_update, pod_patch
from maar.scheduler.scheduler import Scheduler
from maar.snapshot.bodies import merged
from tests.support import objects

START = 1_000_000_000.0
_MOST_STEPS = 200_000


def policy(actions=None, *, without=(), swap=None, add=(), allocate=None, tiers=(), **options):
    """The default, changed. `options` are switches and arguments by plugin: `gang={...}`."""
    body = default_policy().model_dump(exclude_none=True)
    body["actions"] = actions or body["actions"]
    body["tiers"][0]["plugins"] += [{"name": name} for name in add]
    for tier in body["tiers"]:
        kept = [each for each in tier["plugins"] if each["name"] not in without]
        renamed = [each | {"name": (swap or {}).get(each["name"], each["name"])} for each in kept]
        tier["plugins"] = [each | options.get(each["name"], {}) for each in renamed]
    body["configurations"] = [{"name": "allocate", "arguments": allocate or {}}]
    return Policy.model_validate(body | {"topologyLabels": list(tiers)})


def policy_file(policy):
    return yaml.safe_dump(policy.model_dump(exclude_none=True))


class World(Effects):
    """Names are in the namespace `default` unless they are keys. `settle` runs the scheduler."""

    tolerates_faults = False

    def __init__(self, *nodes, policy=None, plugins=None):
        self.plugins = plugins or PluginLoader()
        self.now = START
        self.decisions = []
        self.log = []
        """The decisions that change the cluster, as text."""
        self.pods, self.groups = {}, {}
        self.grace_seconds = 0
        """How long an evicted pod takes to end."""
        self._others = {}
        self._unmade = {}
        self._run_seconds = {}
        self._ends = {}
        self._uids = count()
        self._policy = policy or default_policy()
        self._told = {}
        self.restart()
        self.queue("default")
        for node in nodes:
            self.put(kinds.NODE, node)

    def write_status(self):
        """As the StatusUpdater does in the end. Returns the keys of what it changed."""
        self.settle(most_stale=math.inf)
        written, starts = [], predict_starts(self.cache, self.scheduler.framework)
        for key, gang in list(self.cache.gangs.items()):
            if gang.group:
                amounts = gang.diagnosis, gang.missing, len(gang.pods)
                is_new, self._told[key] = self._told.get(key, amounts) != amounts, amounts
                status, annotations = group_update(
                    self.cache,
                    gang,
                    gang.diagnosis,
                    self.now,
                    has_new_amounts=is_new,
                    starts=starts,
                )
                if annotations or status != gang.group.status:
                    patch = {
                        "metadata": {"annotations": annotations},
                        "status": status.model_dump(mode="json", exclude_none=True),
                    }
                    written.append(key)
                    self.put(kinds.POD_GROUP, merged(self.groups[key], patch))
            for pod in list(gang.waiting.values()) if gang.diagnosis else ():
                if patch := pod_patch(pod, gang, gang.diagnosis, self.now):
                    written.append(pod.key)
                    self.put(kinds.POD, merged(self.pods[pod.key], patch))
        for queue in list(self.cache.queues.by_name.values()):
            is_old = queue.resource and self.now >= queue.account.refresh_at()
            if is_old or self.cache.accounting.is_outdated(queue):
                self._write_usage(queue)
                written.append(queue.name)
        return written

    def _write_usage(self, queue):
        text, account = self.cache.accounting.record(queue, self.now).encode(), queue.account
        patch = {"metadata": {"annotations": {keys.USAGE: text}}}
        self.put(kinds.QUEUE, merged(self._others[kinds.QUEUE, queue.name], patch))
        account.stored, account.stored_at = (account.revision, text), self.now

    def restart(self):
        """A new scheduler, which knows only what the API server would tell it."""
        self._told = {}
        self.scheduler = Scheduler([keys.SCHEDULER_NAME])
        self.cache = self.scheduler.cache
        self.cache.run_times.on_learned = self._store_history
        self.scheduler.configure(self._policy, self.plugins.load(self._policy))
        self.cache.node_failures.on_change = self._store_failures
        for (kind, key), body in list(self._others.items()):
            self._tell(kind, key, body)
        for kind, bodies in ((kinds.POD_GROUP, self.groups), (kinds.POD, self.pods)):
            for key, body in bodies.items():
                self._tell(kind, key, body)

    def configure(self, policy):
        self._policy = policy
        self.scheduler.configure(policy, self.plugins.load(policy))

    def put(self, kind, body):
        metadata = body["metadata"]
        metadata.setdefault("uid", f"uid-{next(self._uids)}")
        metadata.setdefault("creationTimestamp", format_time(self.now))
        key = kinds.key_of(body)
        store, name = self._store(kind, key)
        store[name] = body
        self._tell(kind, key, body)
        return body

    def delete(self, kind, name):
        key = _key(name) if kind.namespaced else name
        store, name = self._store(kind, key)
        del store[name]
        self._ends.pop(key, None)
        self._tell(kind, key, None)

    def node(self, name, **options):
        self.put(kinds.NODE, objects.node(name, **options))

    def queue(self, name, **spec):
        self.put(kinds.QUEUE, objects.queue(name, **spec))

    def pod(self, name, **options):
        namespace, name = kinds.split_key(_key(name))
        return self.put(kinds.POD, objects.pod(name, namespace, **options))

    def gang(self, name, size=1, *, minimum=None, group=None, **options):
        """A PodGroup and its pods, which exist from the start. `group` is more of its spec."""
        self._submit(name, {"": (size, options)}, minimum, group or {}, is_job=False)

    def job(self, name, size=1, *, minimum=None, group=None, **options):
        """As `gang`, but it has minResources, and its pods are made once it is admitted."""
        self._submit(name, {"": (size, options)}, minimum, group or {}, is_job=True)

    def mixed(self, name, tasks, *, minimum=None, **group):
        """`tasks` maps each name to its size and its pods' options."""
        self._submit(name, tasks, minimum, group, is_job=False)

    def end(self, name, phase="Succeeded"):
        """Ends a pod, or all bound pods of a gang."""
        key = _key(name)
        for body in [self.pods[key]] if key in self.pods else self.members(name):
            if body["spec"].get("nodeName"):
                self.put(kinds.POD, body | {"status": {"phase": phase}})
                self._ends.pop(kinds.key_of(body), None)

    def report(self, name, status):
        """As its kubelet would. The pod keeps the time of its bind, and does not end by itself."""
        body = self.pods[_key(name)]
        told = body.get("status", {}).get("conditions", ())
        since = [c for c in told if c["type"] == "PodScheduled"]
        conditions = since + status.get("conditions", [])
        self.put(kinds.POD, body | {"status": status | {"conditions": conditions}})
        self._ends.pop(_key(name), None)

    def remove(self, name):
        """Deletes a gang and its pods."""
        self._unmade.pop(_key(name), None)
        for body in self.members(name):
            self.delete(kinds.POD, kinds.key_of(body))
        self.delete(kinds.POD_GROUP, name)

    def settle(self, **options):
        """Returns the decisions made."""
        before = len(self.decisions)
        for _ in range(_MOST_STEPS):
            if not self.step(self.now, **options):
                return self.decisions[before:]
        raise AssertionError("the scheduler does not come to rest")

    def advance(self, seconds):
        until = self.now + seconds
        self.settle()
        for _ in range(_MOST_STEPS):
            if (moment := self.next_event()) > until:
                self.now = until
                return
            self.now = max(self.now, moment)
            for key in [key for key, at in self._ends.items() if at <= self.now]:
                if "deletionTimestamp" in self.pods[key]["metadata"]:
                    self.delete(kinds.POD, key)
                else:
                    self.end(key)
            self.settle()
        raise AssertionError("the scheduler does not come to rest")

    def next_event(self):
        return min(self.scheduler.next_timer, min(self._ends.values(), default=math.inf))

    def members(self, name):
        gang = self.cache.gangs.get(_key(name))
        return [self.pods[key] for key in gang.pods] if gang else []

    def running(self, name):
        """The names of the nodes of the gang's running pods, after settling."""
        self.settle()
        return sorted(body["spec"]["nodeName"] for body in self.members(name) if _runs(body))

    def counts(self):
        """The number of running pods of each gang that has any, after settling."""
        self.settle()
        annotations = (
            body["metadata"]["annotations"] for body in self.pods.values() if _runs(body)
        )
        return dict(Counter(filter(None, (each.get(keys.GROUP_NAME) for each in annotations))))

    def diagnosis(self, name):
        self.settle()
        return self.cache.gangs[_key(name)].diagnosis

    def is_admitted(self, name):
        self.settle()
        return self.cache.gangs[_key(name)].admitted

    def evicted(self):
        """The names of all victims so far, after settling."""
        self.settle()
        evictions = (each for each in self.decisions if isinstance(each, decisions.Evicted))
        return sorted(pod.view.metadata.name for each in evictions for pod in each.victims)

    def _submit(self, name, tasks, minimum, spec, *, is_job):
        namespace, name = kinds.split_key(_key(name))
        spec, pods = dict(spec), []
        self._run_seconds[f"{namespace}/{name}"] = spec.pop("runs", math.inf)
        annotations = spec.pop("annotations", {})
        if estimate := spec.pop("estimate", None):
            annotations = annotations | {keys.RUNNING_ESTIMATE: f"{estimate}s"}
        if priority := spec.pop("priority", None):
            spec["priorityClassName"] = f"p{priority}"
            if f"p{priority}" not in self.cache.objects[kinds.PRIORITY_CLASS]:
                body = {"metadata": {"name": f"p{priority}"}, "value": priority}
                self.put(kinds.PRIORITY_CLASS, body)
        for task, (size, options) in tasks.items():
            names = ("-".join(filter(None, (name, task, str(index)))) for index in range(size))
            options = {"cpu": 1} | options
            pods += [
                objects.pod(each, namespace, group=name, task=task, **options) for each in names
            ]
        minimum = len(pods) if minimum is None else minimum
        if is_job:
            total = {}
            for pod in pods[:minimum]:
                add_to(total, pod_requests(template_spec(pod)))
            spec.setdefault("minResources", format_amounts(total))
            self._unmade[f"{namespace}/{name}"] = pods
        body = objects.pod_group(name, namespace, min_member=minimum, **spec)
        body["metadata"]["annotations"] = annotations
        self.put(kinds.POD_GROUP, body)
        for pod in () if is_job else pods:
            self.put(kinds.POD, pod)

    def apply(self, decision):
        self.decisions.append(decision)
        if isinstance(decision, decisions.Faulted) and not self.tolerates_faults:
            raise decision.error
        super().apply(decision)

    def admit(self, decision):
        key = decision.gang.key
        self._log("admit", key)
        self.put(kinds.POD_GROUP, merged(self.groups[key], {"status": {"phase": "Inqueue"}}))
        for pod in self._unmade.pop(key, ()):
            self.put(kinds.POD, pod)

    def bind(self, decision):
        for pod, node, *_ in decision.placements:
            self._log("bind", pod.key, node.name)
            record = {"metadata": {"annotations": bind_annotations(decision.gang, pod, self.now)}}
            self._bind(merged(self.pods[pod.key], record), node.name)
            if (seconds := self._run_seconds.get(decision.gang.key, math.inf)) < math.inf:
                self._ends[pod.key] = self.now + seconds
        self.scheduler.bound(decision.gang)

    def evict(self, decision):
        for pod, node, *_ in decision.placements:
            self._log("nominate", pod.key, node.name)
            status = {"nominatedNodeName": node.name}
            self.put(kinds.POD, self.pods[pod.key] | {"status": status})
        self._log("evict", *sorted(pod.key for pod in decision.victims))
        self._terminate(decision.victims)

    def release(self, decision):
        self._log("release", *sorted(pod.key for pod in decision.pods))
        self._terminate(decision.pods)

    def _store_history(self, namespace):
        spec = self.cache.run_times.by_namespace[namespace].spec.model_dump()
        self._others[kinds.RUN_TIME_HISTORY, namespace] = {
            "metadata": {"name": namespace},
            "spec": spec,
        }

    def _log(self, *words):
        self.log.append(" ".join([f"{self.now - START:.1f}", *words]))

    def _store_failures(self, node):
        history, key = self.cache.node_failures.by_node[node], (kinds.NODE_FAILURE_HISTORY, node)
        self._others.pop(key, None)
        if history.failures:
            self._others[key] = {"metadata": {"name": node}, "spec": history.spec.model_dump()}

    def _bind(self, body, node):
        since = {"type": "PodScheduled", "lastTransitionTime": format_time(self.now, micros=True)}
        status = {"phase": "Running", "conditions": [since]}
        self.put(kinds.POD, body | {"spec": body["spec"] | {"nodeName": node}, "status": status})

    def _terminate(self, pods):
        for pod in pods:
            body, end = self.pods[pod.key], self.now + self.grace_seconds
            metadata = body["metadata"] | {"deletionTimestamp": format_time(end)}
            self.put(kinds.POD, body | {"metadata": metadata})
            if self.grace_seconds:
                self._ends[pod.key] = end
            else:
                self.delete(kinds.POD, pod.key)

    def _store(self, kind, key):
        store = {kinds.POD: self.pods, kinds.POD_GROUP: self.groups}.get(kind)
        return (self._others, (kind, key)) if store is None else (store, key)

    def _tell(self, kind, key, body):
        self.cache.now = self.now
        match kind:
            case kinds.POD:
                self.cache.put_pod(key, body and msgspec.convert(body, PodView))
            case kinds.NODE:
                self.cache.put_node(key, body and msgspec.convert(body, NodeView))
            case kinds.POD_GROUP:
                self.cache.put_group(key, body and PodGroup.model_validate(body))
            case kinds.QUEUE:
                self.cache.put_queue(key, body and Queue.model_validate(body))
            case _:
                self.cache.put_object(kind, key, body)


def _key(name):
    return name if "/" in name else f"default/{name}"


def _runs(body):
    alive = body.get("status", {}).get("phase", "Pending") in ("Pending", "Running")
    return alive and body["spec"].get("nodeName") and "deletionTimestamp" not in body["metadata"]
