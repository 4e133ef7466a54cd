"""Starts operators one by one on a bare control plane."""

import sys
from contextlib import closing
from http.client import HTTPConnection

import psutil

from maar.api import kinds
from maar.api.crds import definitions
from maar.local.children import LOOPBACK, Children
from maar.local.cluster import NAMESPACE, RELEASE
from tests.soak.faults import frozen
from tests.support import objects
from tests.support.actions import backdate_crds
from tests.support.waiting import await_crds, wait_until

LEADING = "Started the controllers"
# For tests that ask nothing of the scheduler, whose start costs more than the operator's own.
# It also lists one object a page, and retries sooner.
ALONE = """
from maar.cli.main import app
from maar.kube import informer
from maar.operator import definitions, supervisor, watching
real = supervisor.Supervisor
supervisor.Supervisor = lambda _: real(["sh", "-c", "while printf . >&0; do sleep 0.1; done"])
watching._PAGE_SIZE, watching._RETRY_SECONDS = 1, 0.1
informer._ABSENT_KIND_SECONDS = 0.5
definitions._QUIET_BACKOFF_SECONDS, definitions._LONGEST_BACKOFF_SECONDS = 0, 0.1
app()
"""


class Operators:
    def __init__(self, plane):
        self.plane, self.kube = plane, plane.kube
        self.children = Children(plane.directory, temporary=plane.state)
        self._kubeconfig = plane.service_account_kubeconfig(NAMESPACE, f"{RELEASE}-operator")

    def start(self, name, *flags, kubeconfig=None, scheduler=True):
        program = ("-m", "maar.cli") if scheduler else ("-c", ALONE)
        command = [sys.executable, "-P", *program, "operator", f"--namespace={NAMESPACE}"]
        command += [f"--kubeconfig={kubeconfig or self._kubeconfig}", *flags]
        environment = {"DEBUG_SOCKET_DIR": name}
        return self.children.start(
            name, command, environment=environment, directory=self.plane.directory
        )

    def start_webhook(self, name, port):
        account = self.plane.service_account_kubeconfig(NAMESPACE, f"{RELEASE}-webhook")
        command = [sys.executable, "-P", "-m", "maar.cli", "webhook", f"--namespace={NAMESPACE}"]
        command += [f"--name={RELEASE}-webhook", f"--host={LOOPBACK}", f"--port={port}"]
        command += [f"--bind-address={LOOPBACK}", f"--kubeconfig={account}"]
        return self.children.start(name, command, directory=self.plane.directory)

    def logs(self):
        return "\n".join(
            f"--- {name}\n{child.log()[-3000:]}" for name, child in self.children.items()
        )

    def wait_until(self, condition):
        __tracebackhide__ = True
        return wait_until(condition, describe=self.logs)

    def backdate_crds(self, count=None):
        """Once so many exist, or else all of Maar's."""
        self.wait_until(lambda: len(self.kube.list(kinds.CRD)) >= (count or len(definitions())))
        await_crds(self.kube)
        backdate_crds(self.kube)

    def add_crd(self, definition, operator):
        """Backdated before the operator can see it."""
        with frozen(psutil.Process(operator.pid)):
            self.kube.create(kinds.CRD, definition)
            self.backdate_crds(1)

    def leader(self):
        def only_leader():
            found = [each for each in self.children.values() if each.running and leads(each)]
            assert len(found) == 1
            return found[0]

        return self.wait_until(only_leader)

    def opens_a_queue(self, name):
        self.kube.create(kinds.QUEUE, objects.queue(name))
        return self.wait_until(lambda: self.state_of(name) == "Open")

    def state_of(self, queue):
        return (self.kube.get(kinds.QUEUE, queue) or {}).get("status", {}).get("state")


def leads(operator):
    return LEADING in operator.log()


def probe(address, path):
    with closing(HTTPConnection(address, timeout=30)) as connection:
        connection.request("GET", path)
        return connection.getresponse().status
