import pytest

from tests.support.researchers import user_in


@pytest.fixture
def ann(cluster, namespace):
    return user_in(cluster, namespace, "ann", "maar-view", "maar-edit")


@pytest.fixture
def me(ann):
    return ann.kubeconfig
