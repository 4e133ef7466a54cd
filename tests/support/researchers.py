"""Users with Maar's roles in one namespace, and the commands that they leave running."""

import yaml

from maar.api import kinds
from maar.kube.errors import ForbiddenError
from tests.support import waiting


def user_in(cluster, namespace, name, *roles):
    user = cluster.as_user(name)
    for role in roles:
        binding = {
            "metadata": {"name": f"{name}-{role}", "namespace": namespace},
            "roleRef": {
                "apiGroup": "rbac.authorization.k8s.io",
                "kind": "ClusterRole",
                "name": role,
            },
            "subjects": [{"kind": "User", "name": name}],
        }
        cluster.kube.create(
            kinds.Kind("rbac.authorization.k8s.io/v1", "RoleBinding", "rolebindings"), binding
        )
    config = yaml.safe_load(user.kubeconfig.read_text())
    config["contexts"][0]["context"]["namespace"] = namespace
    user.kubeconfig.write_text(yaml.safe_dump(config))
    waiting.once_accepted(
        lambda: user.list(kinds.POD if "maar-edit" in roles else kinds.JOB, namespace),
        ForbiddenError,
    )
    return user
