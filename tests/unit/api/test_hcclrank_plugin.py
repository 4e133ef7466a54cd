import pytest

from maar.api.job import Job
from maar.jobs.hcclrank import RANK_INDEX
from maar.jobs.pods import PodBuilder
from tests.support.objects import job, task, template


def ranks(plugins, *tasks):
    given = Job.model_validate(job("train", plugins=plugins, tasks=list(tasks)))
    builder = PodBuilder(given, group_name="group")
    pods = (builder.build(each, n) for each in given.spec.tasks for n in range(each.replicas))
    return [pod["metadata"]["annotations"].get(RANK_INDEX) for pod in pods]


def with_rank(**variable):
    pod = template()
    pod["spec"]["containers"][0]["env"] = [{"name": "RANK", **variable}]
    return pod


def test_the_workers_follow_the_masters_and_other_tasks_have_no_rank():
    tasks = task("worker", 2), task("master", 2), task("monitor")
    assert ranks({"hcclrank": []}, *tasks) == ["2", "3", "0", "1", None]


def test_flags_name_the_tasks_and_a_master_is_optional():
    assert ranks({"hcclrank": ["--worker=w"]}, task("w", 2), task("worker")) == ["0", "1", None]


@pytest.mark.parametrize(
    ("pod", "expected"),
    [
        pytest.param(template(annotations={RANK_INDEX: "9"}), "9", id="its own annotation"),
        pytest.param(template(annotations={RANK_INDEX: ""}), "1", id="an empty annotation"),
        pytest.param(with_rank(value="7"), "7", id="its own variable"),
        pytest.param(with_rank(value="$(OTHER)"), "1", id="a variable that refers to another"),
        pytest.param(with_rank(valueFrom={"fieldRef": {}}), "1", id="a variable from elsewhere"),
    ],
)
def test_the_template_may_give_the_rank(pod, expected):
    assert ranks({"hcclrank": []}, task("master"), task("worker", 1, pod)) == ["0", expected]


def test_it_agrees_with_the_rank_that_pytorch_sets():
    plugins = {"hcclrank": [], "pytorch": ["--master=a", "--worker=b"]}
    assert ranks(plugins, task("a"), task("b", 2, with_rank(value="7"))) == ["0", "1", "2"]
