"""The real scheduler on a snapshot, with the Job controller's part: pods on admission."""

from functools import partial

from maar.api import kinds
from maar.api.kinds import Kind, Object, key_of
from maar.explain.changes import pods_of
from maar.explain.ephemeral import with_claims
from maar.explain.subject import job_of
from maar.scheduler import decisions
from maar.scheduler.cache import lifecycle
from maar.scheduler.cache.diagnosis import Reason
from maar.scheduler.cache.gangs import Gang
from maar.scheduler.effects import Effects
from maar.snapshot.claims import generated_claims
from maar.snapshot.pod_defaults import PodDefaults
from maar.snapshot.snapshot import Snapshot, parse, put

# A replay has neither the users' plugins nor the API server, so it would not find these again.
_UNSEEN = (Reason.ERROR, Reason.PLUGIN)


class SnapshotRun(Effects):
    """It takes over as a new leader would. No time passes."""

    def __init__(self, snapshot: Snapshot, now: float) -> None:
        self.scheduler = snapshot.scheduler(now=now)
        self.cache = self.scheduler.cache
        self.effort = 0
        """So far, in units of about what it takes to move one pod."""
        self._snapshot = snapshot
        self._defaults = PodDefaults(snapshot)
        self._now = now
        self._unmade: dict[str, list[Object]] = {}
        self._written: dict[tuple[Kind, str], Object | None] = {}
        """What the cache has in place of the snapshot's objects."""
        self._admitted: list[Gang] = []
        self._has_raced = False
        for gang in self.cache.gangs.values():
            if gang.group and gang.waiting:
                self._keep_out_if_unseen(gang)

    def settle(self) -> None:
        while self.step(self._now) or self._admitted:
            admitted, self._admitted = self._admitted, []
            for gang in admitted:
                self.make_pods(gang)

    def admit(self, decision: decisions.Admitted) -> None:
        self._admitted.append(decision.gang)

    def bind(self, decision: decisions.Placed) -> None:
        """The core has acted already, here and below."""

    def evict(self, decision: decisions.Evicted) -> None:
        pass

    def release(self, decision: decisions.Released) -> None:
        pass

    def make_pods(self, gang: Gang, pods: list[Object] | None = None) -> None:
        group = self._snapshot.of(kinds.POD_GROUP).get(gang.key)
        if gang.pods or not (job := group and job_of(self._snapshot, group)):
            return
        if pods is None:
            if gang.key not in self._unmade:
                self._unmade[gang.key] = pods_of(job, gang.key, self._defaults)
            pods = self._unmade[gang.key]
        self._has_raced = True
        for pod, claims in (with_claims(self._snapshot, each) for each in pods):
            for claim in claims:
                self._put(kinds.VOLUME_CLAIM, key_of(claim), claim)
            self._put_pod(pod)

    def _keep_out_if_unseen(self, gang: Gang) -> None:
        """No time passes here, so a backoff never ends."""
        lifecycle.recover(self.cache, gang)
        said = next(iter(gang.waiting.values())).view.status.condition("PodScheduled")
        if gang.diagnosed and gang.diagnosed.reason in _UNSEEN:
            lifecycle.back_off(gang, gang.diagnosed.reason, said.message if said else "", self._now)

    def _put_pod(self, pod: Object) -> None:
        """With the claims that the claim controller makes for it."""
        if pod["spec"].get("resourceClaims"):
            status = pod.get("status", {})
            made = list(status.get("resourceClaimStatuses", ()))
            templates = self.cache.objects[kinds.RESOURCE_CLAIM_TEMPLATE]
            for entry, claim in generated_claims(parse(kinds.POD, pod), templates):
                self._put(kinds.RESOURCE_CLAIM, key_of(claim), claim)
                made.append({"name": entry, "resourceClaimName": claim["metadata"]["name"]})
            pod = pod | {"status": status | {"resourceClaimStatuses": made}}
        self._put(kinds.POD, key_of(pod), pod)

    def _stored(self, kind: Kind, key: str) -> Object | None:
        return self._written.get((kind, key), self._snapshot.of(kind).get(key))

    def _put(self, kind: Kind, key: str, body: Object | None) -> None:
        self.effort += 2
        if statement := self.scheduler.dry_run:
            statement.on_discard(partial(self._write, kind, key, self._stored(kind, key)))
        self._write(kind, key, body)

    def _write(self, kind: Kind, key: str, body: Object | None) -> None:
        self._written[kind, key] = body
        if kind is kinds.SCHEDULER_CONFIG:
            # Of the settings, a remedy changes only these.
            labels = (body or {}).get("spec", {}).get("topologyLabels")
            self.cache.set_topology_labels(labels or self._snapshot.policy.topology_labels)
        else:
            put(self.cache, kind, key, body)
