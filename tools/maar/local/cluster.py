"""A control plane with simulated nodes, and Maar installed from its chart."""

import base64
import json
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from maar.api import keys, kinds
from maar.api.autoscaling import STATUS_CONFIG_MAP
from maar.api.kinds import Object, object_key
from maar.api.schedulerconfig import CONFIG_NAME
from maar.kube.errors import ApiError
from maar.kube.queries import ask
from maar.local.children import LOOPBACK, reserve_port
from maar.local.controlplane import ControlPlane
from maar.local.gpus import device_class, resource_slice
from maar.local.hardware import DEFAULT_HARDWARE, GpuMode, Hardware
from maar.local.identity import write_private
from maar.local.kube import Kube
from maar.local.nodes import simulated_node
from maar.local.tools import Tools

RELEASE = "maar"
NAMESPACE = "maar-system"
EXPLAINER = "explainer"
COMPONENTS = ("operator", "webhook")
HISTORY = "history"
"""A component too, if the chart's values enable it."""

_HERE = Path(__file__).parent
# A wheel has it beside this file, and a checkout at its top.
CHART = _HERE / "chart" if (_HERE / "chart").is_dir() else _HERE.parents[2] / "charts" / "maar"

_TRIAL_JOB = {
    "metadata": {"name": "trial", "namespace": "default"},
    "spec": {
        "tasks": [
            {"replicas": 1, "template": {"spec": {"containers": [{"name": "a", "image": "a"}]}}}
        ]
    },
}


def add_nodes(kube: Kube, count: int, hardware: Hardware = DEFAULT_HARDWARE) -> None:
    """`node-0` and so on. With DRA, also their slices and the DeviceClass."""
    nodes = [simulated_node(index, hardware) for index in range(count)]
    kube.create_all(kinds.NODE, nodes)
    if hardware.gpu_mode is GpuMode.DRA:
        kube.apply(kinds.DEVICE_CLASS, device_class())
        uids = {kinds.key_of(node): node["metadata"]["uid"] for node in kube.list(kinds.NODE)}
        names = map(kinds.key_of, nodes)
        slices = (resource_slice(name, hardware.gpus, node_uid=uids[name]) for name in names)
        kube.create_all(kinds.RESOURCE_SLICE, slices)


class LocalCluster(ControlPlane):
    """Entering it returns once a Job would be accepted and scheduled.

    No kubelet can run the chart's Deployments, so their commands run as child processes,
    under their ServiceAccounts. `values` are the chart's.
    """

    def __init__(
        self,
        directory: Path,
        tools: Tools,
        *,
        nodes: int,
        hardware: Hardware = DEFAULT_HARDWARE,
        values: Object | None = None,
        report: Callable[[str], object] = lambda _: None,
    ) -> None:
        super().__init__(directory, tools, controllers=True)
        self.sockets = self.directory / "socks"
        self._nodes = nodes
        self._hardware = hardware
        self._values = values or {}
        self._has_history = self._values.get(HISTORY, {}).get("enabled", False)
        self._report = report

    def wait_until_ready(self) -> None:
        for what, condition in {
            "the default Queue": self._has_open_queue,
            "the SchedulerConfig": lambda: self.kube.get(kinds.SCHEDULER_CONFIG, CONFIG_NAME),
            "the scheduler": self._is_scheduling,
            "the webhook": self._accepts_jobs,
            "the default ServiceAccount": self._accepts_pods,
        }.items():
            self.children.wait_for(what, condition)
        if self._has_history:
            self.children.wait_for("the history", self._answers_history_queries)

    def start_autoscaler(self, most: int, *, idle_seconds: float = 15) -> None:
        hardware = self._hardware.to_argument()
        arguments: list[str | Path] = [self.kubeconfig, str(most), str(idle_seconds), hardware]
        self._run_module("autoscaler", "maar.local.autoscaler", arguments)
        self.children.wait_for(
            "the autoscaler", lambda: self.kube.get(kinds.CONFIG_MAP, STATUS_CONFIG_MAP)
        )

    def _start(self) -> None:
        self._report("Starting etcd, kube-apiserver and kube-controller-manager")
        super()._start()
        self._report("Installing the chart with Helm")
        self._install_chart()
        self._report("Starting the operator, the scheduler and the webhook")
        self.sockets.mkdir(mode=0o700, exist_ok=True)
        self.run_deployment("operator")
        self.run_deployment("webhook", f"--bind-address={LOOPBACK}")
        if self._has_history:
            self.run_deployment(HISTORY, f"--database-file={self.state / 'history.db'}")
        self._run_module("simulator", "maar.local.simulator", [self.kubeconfig, self.state])
        add_nodes(self.kube, self._nodes, self._hardware)
        self.wait_until_ready()
        # Its CRDs are there by now, so it need not wait to look for them again.
        if self._values.get(EXPLAINER, {}).get("enabled", True):
            self.run_deployment(EXPLAINER)

    def _install_chart(self) -> None:
        port = reserve_port()
        webhook = f"webhook.port={port},webhook.url=https://{LOOPBACK}:{port}"
        self.kube.helm(
            *("install", RELEASE, CHART, f"--namespace={NAMESPACE}", "--create-namespace"),
            "--set=explainer.replicas=0",
            *("--values=-", f"--set=operator.replicas=0,webhook.replicas=0,{webhook}"),
            "--set=history.replicas=0",
            stdin=json.dumps(self._values),
        )

    def run_deployment(self, component: str, *local_flags: str) -> None:
        """Starts its command, as the release has it now."""
        deployment = self.kube.get(
            kinds.DEPLOYMENT, object_key(NAMESPACE, f"{RELEASE}-{component}")
        )
        assert deployment
        pod = deployment["spec"]["template"]["spec"]
        kubeconfig = self.service_account_kubeconfig(NAMESPACE, pod["serviceAccountName"])
        # Of two flags with one name, the later counts.
        flags = [f"--kubeconfig={kubeconfig}", f"--healthz-address={LOOPBACK}:{reserve_port()}"]
        arguments = self._arguments_of(pod)
        if "--enable-metrics" in arguments:
            for flag in ("--listen-address", "--scheduler-listen-address"):
                flags.append(f"{flag}={LOOPBACK}:{reserve_port()}")
        self._run_module(
            component, "maar.cli", [*arguments, *flags, *local_flags], self._secrets_of(pod)
        )

    def _secrets_of(self, pod: Object) -> dict[str, str]:
        """The environment variables that it takes from Secrets."""
        found = {}
        for variable in pod["containers"][0].get("env", ()):
            if source := variable.get("valueFrom", {}).get("secretKeyRef"):
                secret = self.kube.get(kinds.SECRET, object_key(NAMESPACE, source["name"]))
                assert secret
                found[variable["name"]] = base64.b64decode(secret["data"][source["key"]]).decode()
        return found

    def _arguments_of(self, pod: Object) -> list[str]:
        """Writes out the ConfigMaps that the pod mounts, and points its flags at those files."""
        container = pod["containers"][0]
        arguments: list[str] = container["args"]
        volumes = {volume["name"]: volume for volume in pod.get("volumes", ())}
        for mount in container.get("volumeMounts", ()):
            if source := volumes[mount["name"]].get("configMap"):
                config_map = self.kube.get(kinds.CONFIG_MAP, object_key(NAMESPACE, source["name"]))
                assert config_map
                for name, text in config_map["data"].items():
                    local = write_private(self.state / name, text.encode())
                    mounted = f"={mount['mountPath']}/{name}"
                    arguments = [each.replace(mounted, f"={local}") for each in arguments]
        return arguments

    def _run_module(
        self,
        name: str,
        module: str,
        arguments: Sequence[str | Path],
        environment: Mapping[str, str] = {},
    ) -> None:
        self.children.start(
            name,
            [sys.executable, "-m", module, *arguments],
            directory=self.directory,
            environment={
                **environment,
                # Relative, because a socket's path can have only 107 bytes.
                "DEBUG_SOCKET_DIR": self.sockets.name,
                # The user's files in the directory are not modules to import.
                "PYTHONSAFEPATH": "1",
            },
        )

    def _has_open_queue(self) -> bool:
        queue = self.kube.get(kinds.QUEUE, keys.DEFAULT_QUEUE) or {}
        return bool(queue.get("status", {}).get("state") == "Open")

    def _is_scheduling(self) -> bool:
        """The scheduler takes its Lease only once its caches are loaded."""
        lease = self.kube.get(kinds.LEASE, object_key(NAMESPACE, "maar-scheduler"))
        return bool(lease and lease["spec"].get("holderIdentity"))

    def _accepts_jobs(self) -> bool:
        try:
            self.kube.create(kinds.JOB, _TRIAL_JOB, dryRun="All")
        except ApiError:
            return False
        return True

    def _answers_history_queries(self) -> bool:
        try:
            self.kube.run(
                ask(self.kube.client, kinds.CLUSTER_HISTORY_QUERY, "", {"limit": 1}, seconds=2)
            )
        except ApiError:
            return False
        return True

    def _accepts_pods(self) -> bool:
        return bool(self.kube.get(kinds.SERVICE_ACCOUNT, "default/default"))
