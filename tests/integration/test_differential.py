"""Maar finds the same nodes for a pod as the real kube-scheduler."""

import pytest

from tests.differential.compare import compare
from tests.support.versions import needs_claims

QUESTIONS = 300


@pytest.fixture(scope="module")
def answers(control_plane):
    return list(compare(control_plane, QUESTIONS))


def test_maar_and_kube_scheduler_agree_on_every_node(answers):
    assert len(answers) == QUESTIONS
    wrong = [str(answer) for answer in answers if not answer.agrees]
    assert not wrong, "\n".join(wrong)


def test_the_questions_meet_every_rule_and_both_outcomes(answers):
    assert 0.25 < sum(bool(answer.expected) for answer in answers) / QUESTIONS < 0.9
    said = "\n".join(answer.message for answer in answers)
    refusals = [
        "Insufficient cpu",
        "Insufficient memory",
        "Insufficient ephemeral-storage",
        "Insufficient hugepages-2Mi",
        "Insufficient nvidia.com/gpu",
        "Too many pods",
        "were unschedulable",
        "untolerated taint",
        "node affinity/selector",
        "free ports",
        "pod affinity rules",
        "didn't match pod anti-affinity rules",
        "existing pods anti-affinity rules",
        "topology spread constraints,",
        "missing required label",
        "scheduling gates",
    ]
    assert [each for each in refusals if each not in said] == []


@needs_claims
def test_they_agree_on_claims_and_on_the_extended_resources_of_classes(control_plane):
    answers = list(compare(control_plane, 50, topics=["devices"]))
    wrong = [str(answer) for answer in answers if not answer.agrees]
    assert not wrong, "\n".join(wrong)
    assert {bool(answer.expected) for answer in answers} == {True, False}
