"""Builders for the objects of other gang APIs, and stand-ins for their CRDs."""

from maar.api import keys
from maar.operator.podgroup.adapters import coscheduling, jobset, lws, native
from tests.support import objects
from tests.support.simulating import typed


def template(**options):
    return objects.template(**{"cpu": 1, "schedulerName": keys.SCHEDULER_NAME} | options)


def source(kind, name, spec, *, namespace="default", annotations=None):
    metadata = {"name": name, "namespace": namespace, "annotations": annotations or {}}
    return typed(kind, {"metadata": metadata, "spec": spec})


def replicated(name, replicas=1, size=1, *, after=None, completions=None, of_job=None, **options):
    """`after` maps each job that it depends on to the status that it awaits.

    `of_job` has the annotations of its Job template.
    """
    spec = {"parallelism": size, "completions": completions or size}
    return {
        "name": name,
        "replicas": replicas,
        "dependsOn": [{"name": job, "status": status} for job, status in (after or {}).items()],
        "template": {
            "metadata": {"annotations": of_job or {}},
            "spec": spec | {"template": template(**options)},
        },
    }


def job_set(name, *jobs, in_order=False, **metadata):
    order = {"startupPolicyOrder": "InOrder" if in_order else "AnyOrder"}
    spec = {"replicatedJobs": list(jobs), "startupPolicy": order}
    return source(jobset.JOB_SET, name, spec, **metadata)


def leader_worker_set(name, replicas, size, *, policy="LeaderCreated", pod=None, **metadata):
    templates = {"size": size, "workerTemplate": pod or template()}
    spec = {"replicas": replicas, "startupPolicy": policy, "leaderWorkerTemplate": templates}
    return source(lws.LEADER_WORKER_SET, name, spec, **metadata)


def native_group(name, minimum, *, kind=native.POD_GROUPS[0], **spec):
    return source(kind, name, {"schedulingPolicy": {"gang": {"minCount": minimum}}} | spec)


def coscheduled_group(name, minimum, **metadata):
    return source(coscheduling.POD_GROUP, name, {"minMember": minimum}, **metadata)


def stand_in_crd(kind):
    """It has the kind's names and status subresource, and keeps whatever it is sent."""
    schema = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    version = {"name": kind.version, "served": True, "storage": True}
    version |= {"schema": {"openAPIV3Schema": schema}, "subresources": {"status": {}}}
    approval = {"api-approved.kubernetes.io": "unapproved, only for tests"}
    return {
        "metadata": {"name": kind.group_resource, "annotations": approval},
        "spec": {
            "group": kind.group,
            "scope": "Namespaced",
            "names": {"kind": kind.name, "plural": kind.plural},
            "versions": [version],
        },
    }
