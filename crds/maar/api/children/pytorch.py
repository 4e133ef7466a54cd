"""The pytorch plugin sets the variables that `torch.distributed` starts from."""

from functools import cached_property
from shlex import quote

from pydantic import Field

from maar.api.children.base import JobPlugin
from maar.api.children.draft import PodDraft
from maar.api.children.flags import Flags, Name, Port
from maar.api.kinds import Object
from maar.api.quantity import CPU, MEMORY

# Busybox has nc, and an image with bash as its sh has /dev/tcp.
_WAIT_SCRIPT = """\
host={host} port={port} deadline=$(($(date +%s) + {timeout}))
echo "Waiting for the master at $host:$port"
until (nc -z -w 2 "$host" "$port" || true >"/dev/tcp/$host/$port") 2>/dev/null; do
  if [ "$(date +%s)" -ge "$deadline" ]; then
    echo "The master did not answer within {timeout} seconds"
    exit 1
  fi
  sleep 2
done
"""


class PyTorchFlags(Flags):
    master: Name = "master"
    worker: Name = "worker"
    port: Port = 23456
    wait_master_enabled: bool = False
    wait_master_timeout: int = Field(300, ge=0, le=2**31 - 1)
    wait_master_image: Name = "busybox:1.36.1"


class PyTorch(JobPlugin[PyTorchFlags]):
    NAME = "pytorch"
    IMPLIES = ("svc",)
    flags_type = PyTorchFlags

    def change(self, pod: PodDraft) -> None:
        if not self._variables:
            return
        pod.add_port(pod.containers, "pytorchjob-port", self.flags.port)
        pod.add_env(pod.containers, self._variables)
        if pod.task.name == self.flags.master:
            pod.add_env(pod.containers, {"RANK": "0"})
        elif pod.task.name == self.flags.worker:
            pod.add_env(pod.containers, {"RANK": str(pod.index + 1)})
            if self.flags.wait_master_enabled:
                pod.add_init_container(self._waiter(pod))

    @cached_property
    def _variables(self) -> dict[str, str]:
        """Empty for a Job without a master."""
        if (master := self.hosts(self.flags.master)) is None:
            return {}
        roles = (self.flags.master, self.flags.worker)
        world_size = sum(task.replicas for task in self.job.spec.tasks if task.name in roles)
        return {
            "MASTER_ADDR": master.address(0),
            "MASTER_PORT": str(self.flags.port),
            "WORLD_SIZE": str(world_size),
        }

    def _waiter(self, pod: PodDraft) -> Object:
        script = _WAIT_SCRIPT.format(
            host=quote(self._variables["MASTER_ADDR"]),
            port=self.flags.port,
            timeout=self.flags.wait_master_timeout,
        )
        first = next(iter(pod.containers), {})
        return {
            "name": "wait-for-master",
            "image": self.flags.wait_master_image,
            "command": ["sh", "-c", script],
            "resources": _cpu_and_memory(first),
            "securityContext": {
                **_identity(first),
                "allowPrivilegeEscalation": False,
                "capabilities": {"drop": ["ALL"]},
            },
        }


def _identity(container: Object) -> Object:
    """With these, a pod that meets its namespace's Pod Security level still does."""
    context = container.get("securityContext")
    fields = ("runAsUser", "runAsGroup", "runAsNonRoot", "seccompProfile")
    return {name: context[name] for name in fields if isinstance(context, dict) and name in context}


def _cpu_and_memory(container: Object) -> Object:
    """An init container with these adds nothing to the pod's requests. One without them is
    refused under a ResourceQuota, and costs the pod its Guaranteed class."""
    resources = container.get("resources")
    return {
        part: {name: amounts[name] for name in (CPU, MEMORY) if name in amounts}
        for part in ("requests", "limits")
        if isinstance(resources, dict) and isinstance(amounts := resources.get(part), dict)
    }
