"""A remembered dry run must never answer for a Job that could fare differently."""

import pytest

from maar.api.job import Job
from maar.webhooks.rules.dry_runs import dry_runs_of
from tests.support.objects import job, task, template


def dry_run(name="train", *, role="worker", replicas=1, container=None, **spec):
    pod = template()
    pod["spec"]["containers"][0] |= {"env": [{"name": "A", "value": "1"}]} | (container or {})
    [only] = dry_runs_of(Job.model_validate(job(name, tasks=[task(role, replicas, pod)], **spec)))
    return only


@pytest.mark.parametrize(
    "change",
    [
        {"name": "other"},
        {"replicas": 9},
        {"queue": "other", "schedulerName": "other", "priorityClassName": "other"},
        {"container": {"command": ["run"], "args": ["--seed=2"]}},
        {"container": {"env": [{"name": "A", "value": "a secret"}]}},
    ],
    ids=str,
)
def test_jobs_of_one_sweep_send_the_same_template(change):
    plugins = {"plugins": {"svc": [], "ssh": [], "env": []}}
    first, second = dry_run(**plugins), dry_run(**plugins, **change)
    assert (first.digest, first.build()) == (second.digest, second.build())


@pytest.mark.parametrize(
    "change",
    [
        {"role": "master"},
        {"plugins": {"svc": []}},
        {"volumes": [{"mountPath": "/a", "volumeClaimName": "a"}]},
        {"container": {"image": ""}},
        {"container": {"args": [1]}},
        {"container": {"env": [{"name": "A", "value": 1}]}},
        {"container": {"env": [{"name": "A", "value": ""}]}},
    ],
    ids=str,
)
def test_anything_that_bears_on_validity_gets_its_own_dry_run(change):
    assert dry_run(**change).digest != dry_run().digest


def test_the_jobs_name_counts_when_a_mount_depends_on_it():
    mounts = {"volumeMounts": [{"name": "train-svc", "mountPath": "/hosts"}]}
    assert dry_run("train", container=mounts).digest != dry_run("other", container=mounts).digest
