"""What a check is given, and what it reports."""

from dataclasses import dataclass
from itertools import pairwise

from maar.api import kinds
from maar.api.kinds import Kind, Object
from maar.kube.client import Client
from maar.kube.errors import NotFoundError
from maar.kube.volcano_components import VolcanoObject

ADMISSION_API = "admissionregistration.k8s.io/v1"


@dataclass(frozen=True, slots=True)
class Finding:
    """What is wrong, and the fix. A warning stops no work."""

    text: str
    is_warning: bool = False


@dataclass(frozen=True, slots=True)
class Component:
    """One of the chart's Deployments."""

    namespace: str
    name: str
    account: str
    arguments: list[str]

    def flags(self, name: str) -> list[str]:
        """The values of a flag, given as `--name=value` or `--name value`."""
        words = [word for each in self.arguments for word in each.split("=", 1)]
        return [value for flag, value in pairwise(words) if flag == name]

    def flag(self, name: str, default: str = "") -> str:
        return [default, *self.flags(name)][-1]

    @property
    def logs_command(self) -> str:
        return f"kubectl logs -n {self.namespace} deploy/{self.name}"

    @property
    def leases(self) -> list[tuple[str, str]]:
        """The operator's and its scheduler's, as namespace and name."""
        if self.flag("--leader-elect") == "false" or "--no-leader-elect" in self.arguments:
            return []
        namespace = self.flag("--leader-elect-resource-namespace", self.namespace)
        prefix = self.flag("--leader-elect-resource-name", "maar")
        return [(namespace, f"{prefix}-{part}") for part in ("operator", "scheduler")]


@dataclass(frozen=True, slots=True)
class Install:
    client: Client
    operators: list[Component]
    webhooks: list[Component]
    volcano: list[VolcanoObject]

    async def all(self, kind: Kind, **query: str) -> list[Object]:
        """None of a kind that the cluster does not have."""
        try:
            return await self.client.list(kind, **query)
        except NotFoundError:
            return []


async def components(client: Client, component: str) -> list[Component]:
    labels = f"app.kubernetes.io/name=maar,app.kubernetes.io/component={component}"
    return [
        Component(
            each["metadata"]["namespace"],
            each["metadata"]["name"],
            (pod := each["spec"]["template"]["spec"]).get("serviceAccountName", "default"),
            pod["containers"][0].get("args", []),
        )
        for each in await client.list(kinds.DEPLOYMENT, labelSelector=labels)
    ]
