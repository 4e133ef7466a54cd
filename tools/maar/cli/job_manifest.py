"""The Job that `maar job run` submits."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

from maar.api import keys, kinds
from maar.api.dns_names import is_object_name
from maar.api.kinds import Object

Framework: TypeAlias = Literal["pytorch", "mpi", "tensorflow", "ray"]

_SSH_PORT, _RAY_CLIENT_PORT = 2222, 10001
# Those of Open MPI 4 and 5, MPICH and Intel MPI.
_HOST_FILE_VARIABLES = (
    "OMPI_MCA_orte_default_hostfile",
    "PRTE_MCA_prte_default_hostfile",
    "HYDRA_HOST_FILE",
    "I_MPI_HYDRA_HOST_FILE",
)
_VOLUME = re.compile(r"(?:(pvc|secret|configmap)/)?([^:/]+):(/[^:]*)(:ro)?")


@dataclass(frozen=True, slots=True, kw_only=True)
class Submission:
    name: str
    image: str
    command: Sequence[str] = ()
    replicas: int = 1
    framework: Framework | None = None
    requests: Mapping[str, str] = field(default_factory=dict)
    limits: Mapping[str, str] = field(default_factory=dict)
    env: Mapping[str, str] = field(default_factory=dict)
    volumes: Sequence[str] = ()
    workdir: str = ""
    node_selector: Mapping[str, str] = field(default_factory=dict)
    labels: Mapping[str, str] = field(default_factory=dict)
    annotations: Mapping[str, str] = field(default_factory=dict)
    queue: str = ""
    priority: str = ""
    time_limit: str = ""
    estimate: str = ""
    retries: int = 0


def literal(text: str) -> str:
    """The kubelet replaces `$(NAME)` and `$$` in commands and variables. This survives that."""
    return re.sub(r"\$(?=[$(])", "$$", text)


def volume_of(text: str, name: str = "volume") -> tuple[Object, Object]:
    """The pod's volume and the container's mount. Raises ValueError."""
    if not (match := _VOLUME.fullmatch(text)) or not is_object_name(match[2]):
        raise ValueError(
            f"write CLAIM:/PATH, secret/NAME:/PATH or configmap/NAME:/PATH, with :ro for"
            f" read-only, not {text[:100]!r}"
        )
    kind, source, path, read_only = match.groups()
    sources: dict[str, Object] = {
        "pvc": {"persistentVolumeClaim": {"claimName": source}},
        "secret": {"secret": {"secretName": source}},
        "configmap": {"configMap": {"name": source}},
    }
    mount = _given(name=name, mountPath=path, readOnly=bool(read_only))
    return {"name": name} | sources[kind or "pvc"], mount


def manifest(given: Submission) -> Object:
    plugins, tasks = _layout(given)
    # The others would wait for a dead rank for ever, and hold their GPUs.
    events = ["PodFailed", "PodEvicted"] if given.framework else ["PodFailed"]
    limit = {keys.TIME_LIMIT: given.time_limit} if given.time_limit else {}
    metadata = _given(
        name=given.name, labels=dict(given.labels), annotations={**given.annotations, **limit}
    )
    spec = _given(
        queue=given.queue,
        priorityClassName=given.priority,
        runningEstimate=given.estimate,
        minAvailable=sum(task["replicas"] for task in tasks),
        maxRetry=given.retries + 1,
        plugins={"env": []} | plugins,
        policies=[{"events": events, "action": "RestartJob"}],
        tasks=tasks,
    )
    kind = kinds.JOB
    return {"apiVersion": kind.api_version, "kind": kind.name, "metadata": metadata, "spec": spec}


def _layout(given: Submission) -> tuple[Object, list[Object]]:
    """The plugins and the tasks. The first task has rank 0, which runs the user's command."""
    count = given.replicas
    match given.framework:
        case "pytorch":
            workers = [_task(given, "worker", count - 1)] if count > 1 else []
            return {"pytorch": []}, [_task(given, "master", 1), *workers]
        case "tensorflow":
            return {"tensorflow": []}, [_task(given, "worker", count)]
        case "mpi":
            sshd = ["/usr/sbin/sshd", "-D", "-e", "-p", str(_SSH_PORT)]
            worker = _task(given, "worker", count, command=sshd, **_ready_on(_SSH_PORT))
            hosts = dict.fromkeys(_HOST_FILE_VARIABLES, "/etc/volcano/worker.host")
            plugins = {
                "mpi": ["--master=launcher", f"--port={_SSH_PORT}"],
                "ssh": [f"--ssh-port={_SSH_PORT}"],
                "svc": ["--publish-not-ready-addresses"],
            }
            return plugins, [_leader(given, "launcher", [worker], hosts), worker]
        case "ray":
            # The plugin gives these their commands.
            nodes = [_task(given, "head", 1, command=[], **_ready_on(_RAY_CLIENT_PORT))]
            nodes += [_task(given, "worker", count - 1, command=[])] if count > 1 else []
            address = {"RAY_ADDRESS": f"ray://{given.name}-head-svc:{_RAY_CLIENT_PORT}"}
            plugins = {"ray": ["--headContainer=main", "--workerContainer=main"]}
            return plugins, [_leader(given, "driver", nodes, address), *nodes]
        case None:
            return {}, [_task(given, "worker", count)]


def _leader(given: Submission, name: str, others: list[Object], env: Mapping[str, str]) -> Object:
    """It starts once the others are ready, takes no device, and ends the Job."""
    plain = (
        {resource: amount for resource, amount in amounts.items() if "/" not in resource}
        for amounts in (given.requests, given.limits)
    )
    resources = _given(requests=next(plain), limits=next(plain))
    return _task(given, name, 1, resources=resources, env=_env({**env, **given.env})) | {
        "dependsOn": {"name": [each["name"] for each in others]},
        "policies": [{"event": "TaskCompleted", "action": "CompleteJob"}],
    }


def _task(given: Submission, name: str, replicas: int, **container_fields: object) -> Object:
    pairs = [volume_of(text, f"volume-{number}") for number, text in enumerate(given.volumes)]
    if all(mount["mountPath"].rstrip("/") != "/dev/shm" for _, mount in pairs):
        # NCCL and data loaders outgrow the runtime's 64 MiB.
        memory = {"name": "shm", "emptyDir": {"medium": "Memory"}}
        pairs.append((memory, {"name": "shm", "mountPath": "/dev/shm"}))
    container = {
        "name": "main",
        "image": given.image,
        "command": list(map(literal, given.command)),
        "workingDir": given.workdir,
        "env": _env(given.env),
        "resources": _given(requests=dict(given.requests), limits=dict(given.limits)),
        "volumeMounts": [mount for _, mount in pairs],
        # The pod's status then keeps the last lines, even once its node is gone.
        "terminationMessagePolicy": "FallbackToLogsOnError",
    }
    pod = _given(
        restartPolicy="Never",
        nodeSelector=dict(given.node_selector),
        containers=[_given(**container | container_fields)],
        volumes=[volume for volume, _ in pairs],
    )
    metadata = _given(labels=dict(given.labels), annotations=dict(given.annotations))
    return {"name": name, "replicas": replicas, "template": _given(metadata=metadata, spec=pod)}


def _env(variables: Mapping[str, str]) -> list[Object]:
    return [{"name": name, "value": literal(value)} for name, value in variables.items()]


def _ready_on(port: int) -> Object:
    return {"readinessProbe": {"tcpSocket": {"port": port}, "periodSeconds": 2}}


def _given(**fields: object) -> Object:
    return {name: value for name, value in fields.items() if value}
