"""The job plugins of a Job: which they are, what they create, and what they refuse."""

from typing import Any

from maar.api.field_errors import FieldError, suggestion
from maar.api.job import Job
from maar.jobs.base import JobPlugin, PluginObject
from maar.jobs.env import Env
from maar.jobs.hcclrank import HcclRank
from maar.jobs.mpi import Mpi
from maar.jobs.names import pod_name_faults
from maar.jobs.pytorch import PyTorch
from maar.jobs.ray import Ray
from maar.jobs.ssh import Ssh
from maar.jobs.svc import Svc
from maar.jobs.tensorflow import TensorFlow

__all__ = [
    "PluginObject",
    "plugin_faults",
    "plugin_names",
    "plugin_objects",
    "plugin_warnings",
    "plugins_of",
]

# In the order in which they change a pod. PyTorch comes late, as the init container that it adds
# needs no keys or host lists, and HcclRank reads the RANK that it sets.
_PLUGINS: dict[str, type[JobPlugin[Any]]] = {
    plugin.NAME: plugin for plugin in (Env, Svc, Ssh, TensorFlow, Mpi, Ray, PyTorch, HcclRank)
}


def plugin_names(job: Job) -> list[str]:
    """The plugins that the Job lists, then those that they imply."""
    listed = job.spec.plugins
    implied = [name for each in listed if each in _PLUGINS for name in _PLUGINS[each].IMPLIES]
    return list(dict.fromkeys([*listed, *implied]))


def plugins_of(job: Job) -> list[JobPlugin[Any]]:
    names = plugin_names(job)
    return [plugin(job) for name, plugin in _PLUGINS.items() if name in names]


def plugin_objects(job: Job) -> list[PluginObject]:
    return [each for plugin in plugins_of(job) for each in plugin.objects()]


def plugin_faults(job: Job) -> list[FieldError]:
    """Why the Job's pods could not be named, or its plugins could not serve it."""
    faults = pod_name_faults(job, as_hostnames=Svc.NAME in plugin_names(job))
    faults += [_unknown(name) for name in job.spec.plugins if name not in _PLUGINS]
    for plugin in plugins_of(job):
        faults += plugin.remarks.faults + plugin.faults()
    return faults


def plugin_warnings(job: Job) -> list[FieldError]:
    """The arguments that have no effect. Volcano passes over them too."""
    return [
        each for plugin in plugins_of(job) for each in plugin.remarks.ignored + plugin.warnings()
    ]


def _unknown(name: str) -> FieldError:
    path = f"spec.plugins.{name[:100]}"
    return FieldError(path, f"there is no such plugin: {suggestion(name, _PLUGINS)}")
