"""etcd, kube-apiserver and kube-controller-manager, on loopback."""

import shutil
import uuid
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Self

import msgspec

from maar.api import kinds
from maar.api.crds import definitions
from maar.api.kinds import Object, object_key
from maar.kube.client import path_of
from maar.kube.errors import ApiError
from maar.local.children import LOOPBACK, Children, reserve_port
from maar.local.errors import LocalClusterError
from maar.local.features import api_flags, claim_controllers, gate_flags
from maar.local.identity import LIFE, Authority, sole_local_server, write_private
from maar.local.kube import Kube
from maar.local.tools import Tools

# No nodelifecycle: without kubelets it would mark every node unreachable.
CONTROLLERS = (
    "clusterrole-aggregation",
    "deployment",
    "disruption",
    "ephemeral-volume",
    "garbagecollector",
    "job",
    "namespace",
    "persistentvolume-binder",
    "podgc",
    "pv-protection",
    "pvc-protection",
    "replicaset",
    "resourcequota",
    "serviceaccount",
    "statefulset",
)

# etcd names a Unix socket like a host and port. It is in the private folder, so that other
# users of the machine cannot get around the API server.
_ETCD_CLIENTS = "unix://clients:0"
_ETCD_PEERS = "unix://peers:0"
_STATE_PREFIX = ".maar-state-"


class ControlPlane:
    """A context manager for an empty cluster, with RBAC on. `kube` acts as its administrator.

    Without the controller manager nothing is garbage collected, and pods need no ServiceAccount.
    """

    kube: Kube
    _ADDRESSES: Sequence[str] = (LOOPBACK,)
    """Those at which clients reach the API server."""

    def __init__(
        self, directory: Path, tools: Tools, *, crds: bool = True, controllers: bool = False
    ) -> None:
        self.directory = directory.absolute()
        self.tools = tools
        self.kubeconfig = self.directory / "kubeconfig"
        self.state = self.directory / f"{_STATE_PREFIX}{uuid.uuid4().hex[:8]}"
        """Private, and deleted with the cluster. A successor in the directory has its own."""
        self.children = Children(self.directory, temporary=self.state)
        self._crds = crds
        self._controllers = controllers
        self._authority = Authority()
        self._port = reserve_port()
        self.server = f"https://{LOOPBACK}:{self._port}"

    def __enter__(self) -> Self:
        with ExitStack() as self._exit:
            self._start()
            self._exit = self._exit.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._exit.close()

    def as_user(self, name: str, groups: Sequence[str] = ()) -> Kube:
        return self._connect(self._write_kubeconfig(self._authority.user(name, groups)))

    def as_service_account(self, namespace: str, name: str) -> Kube:
        return self._connect(self.service_account_kubeconfig(namespace, name))

    def service_account_kubeconfig(self, namespace: str, name: str) -> Path:
        path = path_of(kinds.SERVICE_ACCOUNT, object_key(namespace, name), "token")
        request = {"spec": {"expirationSeconds": int(LIFE.total_seconds())}}
        reply = msgspec.json.decode(self.kube.run(self.kube.client.send("POST", path, request)))
        return self._write_kubeconfig({"token": reply["status"]["token"]}, namespace)

    def kube_scheduler_command(
        self, config: Path, *, extended_resources: bool = False
    ) -> list[str]:
        """With the API server's feature gates, but DRA's extended resources only on request.

        With that gate, 1.34 lets a pod onto a node that has none of the huge pages it asks for.
        """
        gates = gate_flags(extended_resources=extended_resources)
        return self._command("kube-scheduler", {"config": str(config), "secure-port": "0"} | gates)

    def _start(self) -> None:
        self._prepare_directory()
        self._exit.callback(self.children.stop)
        self._start_etcd()
        self._start_api_server()
        self.kube = self._connect(self.kubeconfig)
        self.children.wait_for("the API server", lambda: self._answers("/readyz"))
        self.children.wait_for("the default namespace", self._has_default_namespace)
        # The garbage collector is slow to notice CRDs that come after it.
        if self._crds:
            self._install_crds()
        if self._controllers:
            self._run("kube-controller-manager", self._controller_manager_flags())

    def _prepare_directory(self) -> None:
        self.directory.mkdir(parents=True, exist_ok=True)
        if self.kubeconfig.exists() and not sole_local_server(self.kubeconfig):
            raise LocalClusterError(
                f"{self.kubeconfig} is not from a local cluster: move it, or choose another --dir"
            )
        for abandoned in self.directory.glob(f"{_STATE_PREFIX}*"):
            shutil.rmtree(abandoned, ignore_errors=True)
        self.state.mkdir(mode=0o700)
        self._exit.callback(shutil.rmtree, self.state, ignore_errors=True)
        admin = self._authority.user("admin", ["system:masters"])
        write_private(self.kubeconfig, self._authority.kubeconfig(self.server, admin))
        self._exit.callback(self._remove_kubeconfig)

    def _remove_kubeconfig(self) -> None:
        """Not if the user has added a cluster to it, or it is a successor's."""
        if sole_local_server(self.kubeconfig) == self.server:
            self.kubeconfig.unlink()

    def _start_etcd(self) -> None:
        flags = [
            "--data-dir=etcd",
            f"--listen-client-urls={_ETCD_CLIENTS}",
            f"--advertise-client-urls={_ETCD_CLIENTS}",
            f"--listen-peer-urls={_ETCD_PEERS}",
            f"--initial-advertise-peer-urls={_ETCD_PEERS}",
            f"--initial-cluster=default={_ETCD_PEERS}",
            "--heartbeat-interval=20",
            "--election-timeout=100",
            "--unsafe-no-fsync",
            "--logger=zap",
            "--log-level=error",
        ]
        self.children.start("etcd", [self.tools["etcd"], *flags], directory=self.state)

    def _start_api_server(self) -> None:
        certificate, key = self._authority.issue("kube-apiserver", addresses=self._ADDRESSES)
        write_private(self.state / "ca.crt", self._authority.certificate)
        write_private(self.state / "server.crt", certificate)
        write_private(self.state / "server.key", key)
        self._run("kube-apiserver", self._api_server_flags())

    def _api_server_flags(self) -> dict[str, str]:
        return {
            "etcd-servers": _ETCD_CLIENTS,
            "bind-address": LOOPBACK,
            "advertise-address": LOOPBACK,
            "secure-port": str(self._port),
            "endpoint-reconciler-type": "none",
            "service-cluster-ip-range": "10.96.0.0/16",
            "authorization-mode": "RBAC",
            "client-ca-file": "ca.crt",
            "tls-cert-file": "server.crt",
            "tls-private-key-file": "server.key",
            "kubelet-client-certificate": "server.crt",
            "kubelet-client-key": "server.key",
            "service-account-issuer": "https://kubernetes.default.svc",
            "service-account-key-file": "server.key",
            "service-account-signing-key-file": "server.key",
            "allow-privileged": "true",
            "enable-admission-plugins": "OwnerReferencesPermissionEnforcement",
            # With no kubelet to lift its taint, a new node would stay not-ready.
            "disable-admission-plugins": "TaintNodesByCondition"
            + ("" if self._controllers else ",ServiceAccount"),
            **gate_flags(),
            **api_flags(),
        }

    def _install_crds(self) -> None:
        crds = definitions()
        self.kube.create_all(kinds.CRD, crds)
        paths = [
            f"/apis/{spec['group']}/{spec['versions'][0]['name']}/{spec['names']['plural']}"
            for spec in (crd["spec"] for crd in crds)
        ]
        self.children.wait_for("the CRDs", lambda: all(map(self._answers, paths)))

    def _controller_manager_flags(self) -> dict[str, str]:
        return {
            "kubeconfig": str(self.kubeconfig),
            "controllers": ",".join((*CONTROLLERS, *claim_controllers())),
            "leader-elect": "false",
            "secure-port": "0",
            "kube-api-qps": "10000",
            "kube-api-burst": "10000",
            "flex-volume-plugin-dir": str(self.state / "volume-plugins"),
            **gate_flags(),
        }

    def _run(self, program: str, flags: dict[str, str]) -> None:
        self.children.start(program, self._command(program, flags), directory=self.state)

    def _command(self, program: str, flags: dict[str, str]) -> list[str]:
        return [str(self.tools[program]), *(f"--{name}={value}" for name, value in flags.items())]

    def _answers(self, path: str) -> bool:
        try:
            self.kube.run(self.kube.client.send("GET", path))
        except ApiError:
            return False
        return True

    def _has_default_namespace(self) -> bool:
        return self._answers(path_of(kinds.NAMESPACE, "default"))

    def _write_kubeconfig(self, user: Object, namespace: str = "default") -> Path:
        content = self._authority.kubeconfig(self.server, user, namespace)
        return write_private(self.state / f"{uuid.uuid4().hex}.kubeconfig", content)

    def _connect(self, kubeconfig: Path) -> Kube:
        kube = Kube(kubeconfig, self.tools, cache=self.state)
        self._exit.callback(kube.close)
        return kube
