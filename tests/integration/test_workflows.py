"""CronJobs and JobFlows on a whole cluster, and their admission."""

import pytest
import yaml

from maar.api import keys, kinds
from maar.kube.errors import ApiError, ForbiddenError
from tests.support.actions import create_namespace, end_pod
from tests.support.admission import assert_faults, refusal, warnings_of
from tests.support.docs import yaml_example
from tests.support.events import wait_for_event
from tests.support.queues import Queues
from tests.support.simulating import maar
from tests.support.waiting import once_accepted, stays, wait_for_value, wait_until
from tests.support.workflows import cron_job, flow, job_spec, make_due, step, template


class Space:
    """One namespace. Objects go by their bare names."""

    def __init__(self, kube, namespace):
        self.kube, self.name = kube, namespace

    def create(self, kind, body, **query):
        body = body | {"metadata": body["metadata"] | {"namespace": self.name}}
        return self.kube.create(kind, body, **query)

    def apply(self, text):
        self.kube.kubectl("apply", f"--namespace={self.name}", "--filename=-", stdin=text)

    def patch(self, kind, name, patch):
        self.kube.patch(kind, f"{self.name}/{name}", patch)

    def status(self, kind, name):
        return self.kube.get(kind, f"{self.name}/{name}").get("status", {})

    def jobs(self):
        return {job["metadata"]["name"]: job for job in self.kube.list(kinds.JOB, self.name)}

    def wait_for_flow(self, name, phase, reason=None, **lists):
        __tracebackhide__ = True

        def reached():
            status = self.status(kinds.JOB_FLOW, name)
            assert (status["state"]["phase"], status["state"].get("reason")) == (phase, reason)
            return lists.items() <= status.items()

        wait_until(reached, describe=lambda: self.status(kinds.JOB_FLOW, name))

    def end_pod(self, name):
        key = f"{self.name}/{name}"
        wait_until(lambda: self.kube.get(kinds.POD, key)["status"]["phase"] == "Running")
        end_pod(self.kube, key)


@pytest.fixture
def space(cluster, namespace):
    return Space(cluster.kube, namespace)


def test_the_cron_job_of_the_docs_runs_the_latest_missed_time_once(space):
    space.apply(yaml_example("workflows.md", containing="kind: CronJob"))
    make_due(space.kube, f"{space.name}/nightly")
    (name,) = wait_until(space.jobs)
    assert "T02:30:00+0" in space.jobs()[name]["metadata"]["annotations"][keys.SCHEDULED_TIME]
    wait_for_event(space.kube, space.name, "nightly", "TooManyMissedTimes")
    space.end_pod(f"{name}-eval-0")
    wait_until(lambda: space.status(kinds.CRON_JOB, "nightly")["lastSuccessfulTime"])
    assert "Europe/Berlin" in space.kube.kubectl("get", "cronvj", f"--namespace={space.name}")
    space.patch(kinds.CRON_JOB, "nightly", {"spec": {"successfulJobsHistoryLimit": 0}})
    wait_for_value(space.jobs, {})
    stays(lambda: not space.jobs(), seconds=0.5)


def test_replace_keeps_the_old_job_while_the_new_one_is_refused(space):
    with Queues(space.kube, prefix=f"{space.name}-") as queues:
        queue = queues.add("q")
        job = job_spec(run_time="1h", queue=queue)
        space.create(kinds.CRON_JOB, cron_job("c", "@yearly", job=job, concurrencyPolicy="Replace"))
        make_due(space.kube, f"{space.name}/c")
        (old,) = wait_until(space.jobs)
        wait_until(lambda: space.jobs()[old]["status"]["state"]["phase"] == "Running")
        queues.command(queue, "CloseQueue")
        queues.wait_for({queue: "Closing"})
        space.patch(kinds.CRON_JOB, "c", {"spec": {"schedule": "* * * * *"}})
        wait_for_value(lambda: space.status(kinds.CRON_JOB, "c")["reason"], "FailedCreate")
        assert "deletionTimestamp" not in space.jobs()[old]["metadata"]
        queues.command(queue, "OpenQueue")
        wait_until(lambda: (jobs := space.jobs()) and old not in jobs)
        space.kube.delete(kinds.CRON_JOB, f"{space.name}/c")


def test_a_templates_time_limit_is_checked(space):
    body = template("t")
    space.create(kinds.JOB_TEMPLATE, body)
    patch = {"metadata": {"annotations": {keys.TIME_LIMIT: "2 days"}}}
    faults = refusal(space.patch, kinds.JOB_TEMPLATE, "t", patch)
    assert list(faults) == [f"metadata.annotations[{keys.TIME_LIMIT}]"]


def test_the_flow_of_the_docs_and_its_snapshot(space, cluster):
    space.apply(yaml_example("workflows.md", containing="kind: JobFlow"))
    space.wait_for_flow("model", "Running", runningJobs=["model-prepare"])
    saved = maar("snapshot", f"--kubeconfig={cluster.kubeconfig}", "-o", "json").stdout
    assert f'"{space.name}/model-train"' in maar("simulate", "-", "-o", "json", stdin=saved).stdout
    space.end_pod("model-prepare-main-0")
    for index in range(2):
        space.end_pod(f"model-train-main-{index}")
    space.wait_for_flow("model", "Succeed", completedJobs=["model-prepare", "model-train"])
    (task,) = space.jobs()["model-train"]["spec"]["tasks"]
    (container,) = task["template"]["spec"]["containers"]
    assert (container["image"], container["args"]) == ("busybox", ["echo", "training for 9 epochs"])
    wait_until(
        lambda: space.status(kinds.JOB_TEMPLATE, "train")["jobDependsOnList"] == ["model-train"]
    )


def test_a_retry_goes_on_from_the_failed_step_after_the_others_have_expired(space):
    space.create(kinds.JOB_TEMPLATE, template("a", ttlSecondsAfterFinished=0))
    space.create(kinds.JOB_TEMPLATE, template("b", exit_code=1))
    space.create(kinds.JOB_FLOW, flow("f", step("late", "b"), step("a"), step("b", "a")))
    space.wait_for_flow("f", "Failed", "StepFailed", completedJobs=["f-a"], failedJobs=["f-b"])
    wait_for_value(lambda: list(space.jobs()), ["f-b"])
    # Were it made again, it would stay.
    space.patch(kinds.JOB_TEMPLATE, "a", {"spec": {"ttlSecondsAfterFinished": None}})
    failed = space.jobs()["f-b"]["metadata"]["uid"]
    space.kube.apply(kinds.JOB_TEMPLATE, template("b", space.name, exit_code=0))
    space.kube.kubectl("annotate", "jobflow", "f", f"{keys.RETRY}=now", f"--namespace={space.name}")
    space.wait_for_flow("f", "Running", "TemplateNotFound", completedJobs=["f-a", "f-b"])
    space.create(kinds.JOB_TEMPLATE, template("late"))
    space.wait_for_flow("f", "Succeed")
    assert sorted(space.jobs()) == ["f-b", "f-late"]
    assert space.jobs()["f-b"]["metadata"]["uid"] != failed
    faults = refusal(space.patch, kinds.JOB_FLOW, "f", {"spec": {"flows": [step("a")]}})
    assert_faults(faults, {"spec.flows": "has succeeded"})


def test_a_step_does_not_take_another_job_of_its_name_for_its_own(space):
    space.create(kinds.JOB, template("f-a"))
    space.create(kinds.JOB_TEMPLATE, template("a"))
    space.create(kinds.JOB_FLOW, flow("f", step("a")))
    space.wait_for_flow("f", "Pending", "FailedCreate")
    space.kube.delete(kinds.JOB, f"{space.name}/f-a", propagationPolicy="Foreground")
    space.wait_for_flow("f", "Succeed")


def test_volcanos_examples(space, upstream):
    folder = upstream / "volcano-more" / "examples"
    space.apply((folder / "cronjob" / "cronjob.yaml").read_text())
    # Its deadline is a minute, and it is due every five.
    lenient = {"spec": {"startingDeadlineSeconds": None}}
    space.patch(kinds.CRON_JOB, "volcano-cronjob-example", lenient)
    make_due(space.kube, f"{space.name}/volcano-cronjob-example")
    space.end_pod(f"{min(wait_until(space.jobs))}-task-1-0")
    wait_until(
        lambda: space.status(kinds.CRON_JOB, "volcano-cronjob-example")["lastSuccessfulTime"]
    )

    space.apply((folder / "jobflow" / "JobTemplate.yaml").read_text())
    space.create(kinds.JOB_FLOW, yaml.safe_load((folder / "jobflow" / "JobFlow.yaml").read_text()))
    for name in "abcde":
        space.end_pod(f"test-{name}-default-nginx-0")
    space.wait_for_flow("test", "Succeed")
    wait_until(lambda: not any(name.startswith("test-") for name in space.jobs()))


def probing(**probe):
    return flow("f", step("a"), step("b", "a", probe=probe))


PROBE = "spec.flows[1].dependsOn.probe"
FAULTS = [
    (kinds.CRON_JOB, cron_job("c", "0 25 * * *"), {"spec.schedule": "use 0 to 23"}),
    (kinds.CRON_JOB, cron_job("c", "@daily", timeZone="Asia/Tokio"), {"spec.timeZone": "Tokyo"}),
    (kinds.CRON_JOB, cron_job("c" * 52, "@daily"), {"spec.jobTemplate.spec.tasks[0].name": "63"}),
    (
        kinds.CRON_JOB,
        cron_job("c", "@daily", job=job_spec(minAvailable=2)),
        {"spec.jobTemplate.spec.minAvailable": ""},
    ),
    (kinds.JOB_TEMPLATE, template("t", minAvailable=2), {"spec.minAvailable": ""}),
    (kinds.JOB_FLOW, flow("f"), {"spec.flows": "from 1 to 500"}),
    (kinds.JOB_FLOW, flow("f", step("a"), step("a")), {"spec.flows[1].name": "duplicate"}),
    (
        kinds.JOB_FLOW,
        flow("f", step("a", "b"), step("b", "a")),
        {"spec.flows[0].dependsOn.targets": "a -> b -> a"},
    ),
    (
        kinds.JOB_FLOW,
        flow("f", step("a", "x")),
        {"spec.flows[0].dependsOn.targets[0]": "not a step"},
    ),
    (
        kinds.JOB_FLOW,
        flow("f", step("a", patch={"minAvailable": 2})),
        {"spec.flows[0]": "minAvailable"},
    ),
    (
        kinds.JOB_FLOW,
        probing(httpGetList=[{"port": 80}]),
        {f"{PROBE}.httpGetList": "not supported"},
    ),
    (
        kinds.JOB_FLOW,
        probing(tcpSocketList=[{"port": 80}]),
        {f"{PROBE}.tcpSocketList": "not supported"},
    ),
    (
        kinds.JOB_FLOW,
        probing(taskStatusList=[{"taskName": "w", "phase": "Runing"}]),
        {f"{PROBE}.taskStatusList[0].phase": "Running"},
    ),
]


def test_admission_refuses_each_fault_at_its_field(space):
    space.create(kinds.JOB_TEMPLATE, template("a"))
    for kind, body, wanted in FAULTS:
        assert_faults(refusal(space.create, kind, body), wanted)


def test_admission_warns_of_what_may_yet_come(cluster, namespace):
    body = cron_job("c", "@every 10s", namespace, job=job_spec(queue="later"))
    frequent, queue = warnings_of(cluster, kinds.CRON_JOB, body, "--dry-run=server")
    assert "spec.schedule: runs once a minute" in frequent
    assert 'spec.jobTemplate.spec.queue: queue "later" does not exist' in queue
    body = flow("f", step("a"), namespace=namespace)
    (missing,) = warnings_of(cluster, kinds.JOB_FLOW, body, "--dry-run=server")
    assert 'spec.flows[0].name: JobTemplate "a" does not exist' in missing


@pytest.mark.parametrize(
    ("rule", "words"),
    [
        (keys.ALLOWED_NAMESPACES, "is not allowed to use queue"),
        (keys.ALLOWED_PRIORITY_CLASSES, 'PriorityClass "high" is not allowed'),
    ],
)
def test_a_queue_refuses_their_jobs_as_it_would_the_tenants_own(space, rule, words):
    """The first two come before the queue and the template, and so pass their own admission."""
    asked = {"queue": f"{space.name}-theirs", "priorityClassName": "high"}
    space.create(kinds.CRON_JOB, cron_job("c", "@yearly", job=job_spec(**asked)))
    space.create(kinds.JOB_FLOW, flow("f", step("a", patch=asked)))
    with Queues(space.kube, prefix=f"{space.name}-") as queues:
        queues.add("theirs", annotations={rule: "other"})
        space.create(kinds.JOB_TEMPLATE, template("a"))
        make_due(space.kube, f"{space.name}/c")
        wait_until(lambda: words in space.status(kinds.CRON_JOB, "c")["message"])
        wait_until(lambda: words in space.status(kinds.JOB_FLOW, "f")["state"]["message"])
        assert space.jobs() == {}

        late = cron_job("late", "@yearly", job=job_spec(**asked))
        ((field, message),) = refusal(space.create, kinds.CRON_JOB, late).items()
        assert field.startswith("spec.jobTemplate.spec.") and words in message
        late = flow("late", step("a", patch=asked))
        assert_faults(refusal(space.create, kinds.JOB_FLOW, late), {"spec.flows[0]": words})
        space.patch(kinds.CRON_JOB, "c", {"spec": {"suspend": True}})


def test_it_takes_the_right_to_create_jobs(space, cluster):
    def grant(role, resources):
        where = f"--namespace={space.name}"
        space.kube.kubectl(
            "create", "role", role, "--verb=create", f"--resource={resources}", where
        )
        space.kube.kubectl("create", "rolebinding", role, f"--role={role}", "--user=ada", where)

    def answer(kind, body):
        try:
            return tenant.create(kind, body, dryRun="All")
        except ApiError as error:
            return str(error)

    tenant = Space(cluster.as_user("ada"), space.name)
    bodies = cron_job("c", "@yearly"), flow("f", step("a")), template("a")
    attempts = list(zip(kinds.WORKFLOWS, bodies, strict=True))
    grant("workflows", ",".join(kind.group_resource for kind in kinds.WORKFLOWS))
    wait_until(lambda: all("makes Jobs on your behalf" in answer(*each) for each in attempts))
    grant("jobs", "jobs.batch.volcano.sh")
    for kind, body in attempts:
        once_accepted(lambda k=kind, b=body: tenant.create(k, b, dryRun="All"), ForbiddenError)


@pytest.mark.extended
def test_nothing_runs_again_that_was_deleted_while_the_operator_was_down(private_cluster):
    kube, operator = private_cluster.kube, private_cluster.children["operator"]
    space = Space(kube, create_namespace(kube))
    for name, run_time in {"a": "0s", "b": None}.items():
        space.create(kinds.JOB_TEMPLATE, template(name, run_time=run_time))
    space.create(kinds.JOB_FLOW, flow("f", step("a"), step("b", "a")))
    space.create(kinds.CRON_JOB, cron_job("c", "@yearly", job=job_spec(run_time=None)))
    make_due(kube, f"{space.name}/c")
    space.wait_for_flow("f", "Running", runningJobs=["f-b"])
    wait_until(lambda: space.status(kinds.CRON_JOB, "c")["active"])
    operator.stop()
    kube.kubectl("delete", "vcjob", "--all", f"--namespace={space.name}")
    operator.start()
    space.wait_for_flow("f", "Failed", "StepFailed", completedJobs=["f-a"], terminatedJobs=["f-b"])
    wait_until(lambda: "active" not in space.status(kinds.CRON_JOB, "c"))
    stays(lambda: not space.jobs())
