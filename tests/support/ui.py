"""`maar ui` as a process, a plain HTTP client for it, and a real browser."""

import http.client
import json
import os
import re
import shutil
import subprocess
import sys
from contextlib import contextmanager
from urllib.parse import urlencode

from playwright.sync_api import sync_playwright

from maar.api import kinds
from maar.kube.errors import ForbiddenError
from tests.support import objects
from tests.support.waiting import TIMEOUT, once_accepted, wait_until


class Ui:
    def __init__(self, process):
        self.process = process
        line = process.stdout.readline()
        found = re.search(r"(http://127\.0\.0\.1:(\d+))/\?token=(\S+)", line)
        assert found, line
        self.address, self.origin, self.port, self.token = found[0], *found.groups()

    @contextmanager
    def request(self, path, *, body=None, with_token=True, **headers):
        connection = http.client.HTTPConnection("127.0.0.1", int(self.port), timeout=TIMEOUT)
        if with_token:
            headers.setdefault("Authorization", f"Bearer {self.token}")
        try:
            connection.request("GET" if body is None else "POST", path, body, headers)
            yield connection.getresponse()
        finally:
            connection.close()

    def status(self, path, **options):
        with self.request(path, **options) as response:
            return response.status

    @contextmanager
    def following(self, *parts, **parameters):
        """Yields a function that reads on until `condition(parts so far)`, and returns those."""
        with self.request(
            f"/api/parts?{urlencode({'parts': ','.join(parts), **parameters})}"
        ) as lines:
            known = {}

            def until(condition=lambda _: True):
                def read():
                    update = json.loads(lines.readline())
                    known.update(update["parts"], outage=update["outage"])
                    return known.keys() >= set(parts) and condition(known)

                wait_until(read, describe=lambda: known)
                return known

            yield until

    def part(self, name, condition=lambda _: True, /, **parameters):
        with self.following(name, **parameters) as until:
            return until(lambda known: condition(known[name]))[name]

    def act(self, action, **given):
        with self.request(f"/api/actions/{action}", body=json.dumps(given)) as response:
            return json.load(response)


@contextmanager
def served(kubeconfig, *flags, browser=None):
    command = [sys.executable, "-m", "maar.cli", "ui", "--port=0", *flags]
    command += [f"--kubeconfig={kubeconfig}", *([] if browser else ["--no-browser"])]
    environment = os.environ | {"BROWSER": str(browser)}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as process:
        try:
            yield Ui(process)
        finally:
            process.terminate()


@contextmanager
def chromium():
    path = (
        os.environ.get("MAAR_CHROMIUM") or shutil.which("chromium") or shutil.which("google-chrome")
    )
    assert path, "install Chromium, or set MAAR_CHROMIUM to its path or to Chrome's"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=["--disable-gpu"])


def tenant_of(cluster, namespace, *roles):
    """A user with these ClusterRoles in one namespace. The last one must let it list Jobs."""
    for role in roles:
        binding = f"--clusterrole={role}", f"--user={namespace}", f"--namespace={namespace}"
        cluster.kube.kubectl("create", "rolebinding", role, *binding)
    user = cluster.as_user(namespace)
    once_accepted(lambda: user.list(kinds.JOB, namespace), ForbiddenError)
    return user


def gpu_task(pods, gpus, **template):
    return objects.task(replicas=pods, pod_template=objects.template(cpu=1, gpu=gpus, **template))
