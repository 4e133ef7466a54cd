"""What admission accepts with a warning does what the warning says, and harms nobody else."""

from maar.api import kinds
from tests.support.networks import hard
from tests.support.objects import job, pod, pod_group, task, template
from tests.support.queues import Queues
from tests.support.waiting import wait_until


def test_other_queues_run_beside_a_guarantee_larger_than_the_cluster(cluster, namespace):
    kube, cpus = cluster.kube, {"cpu": 10_000}
    with Queues(kube, prefix=f"{namespace}-") as queues:
        grand = queues.add("grand", guarantee={"resource": cpus}, deserved=cpus)
        # Once its own Job runs, the scheduler has seen the guarantee.
        for name, queue in {"inside": grand, "beside": "default"}.items():
            tasks = [task(pod_template=template(cpu=1))]
            kube.create(kinds.JOB, job(name, namespace, queue=queue, tasks=tasks))

            def status(key=f"{namespace}/{name}"):
                return kube.get(kinds.JOB, key).get("status", {})

            wait_until(lambda: status().get("running"), describe=status)


def test_a_group_that_names_a_tier_before_there_is_one_waits_and_says_so(cluster, namespace):
    kube = cluster.kube
    kube.create(kinds.POD_GROUP, pod_group("picky", namespace, networkTopology=hard("rack")))
    kube.create(kinds.POD, pod("member", namespace, group="picky"))

    def conditions():
        return (
            kube.get(kinds.POD_GROUP, f"{namespace}/picky").get("status", {}).get("conditions", [])
        )

    wait_until(
        lambda: any("networkTopology" in c.get("message", "") for c in conditions()),
        describe=conditions,
    )
    assert "nodeName" not in kube.get(kinds.POD, f"{namespace}/member")["spec"]
