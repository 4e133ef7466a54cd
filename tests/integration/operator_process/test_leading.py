"""The operator's Lease, and the scheduler that it supervises."""

import signal

import psutil

from maar.api import kinds
from maar.api.crds import definitions
from maar.local.cluster import NAMESPACE
from maar.local.ownership import is_alive
from tests.support.waiting import wait_until

LEASE = f"{NAMESPACE}/maar-operator"


def scheduler_of(operator):
    return next(filter(is_alive, psutil.Process(operator.pid).children()), None)


def test_two_replicas_share_an_empty_cluster_and_one_takes_over_from_the_other(operators):
    kube = operators.kube
    replicas = [operators.start(name) for name in ("one", "two")]
    schedulers = {each.name: wait_until(lambda each=each: scheduler_of(each)) for each in replicas}
    operators.backdate_crds()
    leader = operators.leader()
    operators.wait_until(lambda: {*map(operators.state_of, ("root", "default"))} == {"Open"})
    operators.wait_until(lambda: kube.get(kinds.SCHEDULER_CONFIG, "default"))
    installed = {kinds.key_of(each) for each in kube.list(kinds.CRD)}
    assert installed == {kinds.key_of(each) for each in definitions()}
    operators.wait_until(lambda: all("Configured the policy" in each.log() for each in replicas))
    assert all(each.running for each in replicas), operators.logs()
    assert all(map(is_alive, schedulers.values())), operators.logs()

    kube.patch(kinds.QUEUE, "default", {"spec": {"weight": 7}})
    kube.patch(kinds.SCHEDULER_CONFIG, "default", {"spec": {"verbosity": 3}})
    holder = kube.get(kinds.LEASE, LEASE)["spec"]["holderIdentity"]
    psutil.Process(leader.pid).terminate()
    operators.wait_until(lambda: not leader.running)
    assert kube.get(kinds.LEASE, LEASE)["spec"].get("holderIdentity") != holder
    assert not is_alive(schedulers[leader.name])
    assert "Traceback" not in leader.log()

    assert operators.leader() is not leader
    assert operators.opens_a_queue("after-the-handover")
    assert kube.get(kinds.QUEUE, "default")["spec"]["weight"] == 7
    assert kube.get(kinds.SCHEDULER_CONFIG, "default")["spec"]["verbosity"] == 3

    kube.delete(kinds.QUEUE, "default")
    kube.delete(kinds.SCHEDULER_CONFIG, "default")
    operators.wait_until(lambda: operators.state_of("default") == "Open")
    operators.wait_until(lambda: kube.get(kinds.SCHEDULER_CONFIG, "default"))


def test_the_scheduler_is_restarted_when_it_dies_and_dies_with_the_operator(operators):
    operator = operators.start("only")
    first = wait_until(lambda: scheduler_of(operator))
    first.send_signal(signal.SIGKILL)
    second = operators.wait_until(lambda: (now := scheduler_of(operator)) != first and now)
    assert "The scheduler exited" in operator.log()

    operator.kill()
    operators.wait_until(lambda: not is_alive(second))


def test_a_leader_outlasts_the_loss_of_a_crd_but_not_of_its_lease(operators, crds):
    operator = operators.start("only", "--leader-elect-retry-period=200ms", scheduler=False)
    operators.leader()
    definition = next(each for each in definitions() if each["spec"]["names"]["kind"] == "Queue")
    operators.kube.delete(kinds.CRD, kinds.key_of(definition))
    operators.wait_until(lambda: "Waiting for CRDs" in operator.log())
    operators.add_crd(definition, operator)
    operators.wait_until(lambda: operators.state_of("default") == "Open")

    scheduler = wait_until(lambda: scheduler_of(operator))
    operators.kube.patch(kinds.LEASE, LEASE, {"spec": {"holderIdentity": "another"}})
    operators.wait_until(lambda: not operator.running)
    assert "lost the Lease" in operator.log()
    assert not is_alive(scheduler)
    assert operators.kube.get(kinds.LEASE, LEASE)["spec"]["holderIdentity"] == "another"
