"""`maar up` and `maar down`, installed outside the checkout and run as programs."""

import os
import shutil
import signal
from contextlib import closing

import psutil
import pytest
import yaml

from maar.api import cards, kinds
from maar.api.crds import definitions
from maar.local.kube import Kube
from tests.support import objects
from tests.support.installs import User, build_wheel, commit_image_context, install, read_until
from tests.support.waiting import stays, wait_until

OWN_KUBECONFIG = "clusters: [{name: production, cluster: {server: 'https://production.invalid'}}]\n"


@pytest.fixture(scope="module")
def maar(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    return install(f"{build_wheel(folder)}[local]", folder / "venv")


@pytest.fixture
def user(tools, tmp_path):
    with User(tmp_path, tools) as user:
        yield user


def files_in(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def assert_nothing_is_left(user, directory):
    assert user.processes() == []
    assert list(user.temporary.iterdir()) == []
    assert not (directory / "kubeconfig").exists()
    assert list(directory.glob(".maar-state*")) == []


class TestADetachedCluster:
    """The tests share one cluster, which the last of them stops."""

    @pytest.fixture(scope="class")
    @classmethod
    def owner(cls, tools, tmp_path_factory):
        with User(tmp_path_factory.mktemp("home"), tools) as user:
            (user.home / ".kube").mkdir()
            (user.home / ".kube/config").write_text(OWN_KUBECONFIG)
            user.environment |= {
                "KUBECONFIG": str(user.home / ".kube/config"),
                "HELM_KUBECONTEXT": "production",
            }
            yield user

    @pytest.fixture(scope="class")
    @classmethod
    def directory(cls, owner):
        """It exists, needs quoting, and is longer than a Unix socket's path may be."""
        directory = owner.home / "Zoë's $clusters, a=b" / ("long " * 22) / "one"
        directory.mkdir(parents=True)
        (directory / "notes.txt").write_text("mine")
        (directory / "yaml.py").write_text("raise SystemExit('imported from the directory')")
        return directory

    @pytest.fixture(scope="class", autouse=True)
    @classmethod
    def output(cls, maar, owner, directory):
        return owner.run(maar, "up", "--detach", "--nodes=0", "--dir", directory)

    @pytest.fixture
    def kube(self, directory, tools, tmp_path):
        with closing(Kube(directory / "kubeconfig", tools, cache=tmp_path)) as kube:
            yield kube

    def test_it_takes_a_job_at_once_and_places_it_on_a_node_that_the_user_adds(self, kube):
        kube.create(kinds.JOB, objects.job("first", tasks=[objects.task(replicas=2)]))
        assert kube.list(kinds.NODE) == []
        kube.create(kinds.NODE, objects.node("mine"))

        def pods():
            return [
                (pod["spec"].get("nodeName"), pod["status"]["phase"])
                for pod in kube.list(kinds.POD)
            ]

        wait_until(lambda: pods() == [("mine", "Pending")] * 2, describe=pods)
        stays(lambda: pods() == [("mine", "Pending")] * 2, seconds=0.5)

    def test_the_printed_commands_work_in_a_shell(self, output, user):
        commands = [line for line in output.splitlines() if line.startswith("  ")]
        assert "queue.scheduling.volcano.sh/default" in user.run("sh", "-ec", "\n".join(commands))

    def test_its_keys_are_private_and_it_listens_only_on_loopback(self, owner, directory):
        for path in (directory / "kubeconfig", *directory.glob(".maar-state*")):
            assert path.stat().st_mode & 0o077 == 0
        addresses = {
            connection.laddr.ip
            for process in owner.processes()
            for connection in process.net_connections()
            if connection.status == psutil.CONN_LISTEN
        }
        assert addresses == {"127.0.0.1"}

    def test_the_log_socket_is_in_the_directory(self, directory):
        wait_until((directory / "socks/klog.sock").is_socket)

    @pytest.mark.parametrize("flags", [[], ["--detach"]])
    def test_a_second_start_in_its_directory_is_refused(self, maar, user, directory, kube, flags):
        refusal = user.run(maar, "up", "--dir", directory, *flags, status=1)
        assert refusal.startswith("Error: a cluster is already running")
        assert "default" in kube.kubectl("get", "queues")

    @pytest.mark.extended
    def test_another_from_git_runs_beside_it_until_ctrl_c(self, user, tools, kube):
        repository = commit_image_context(user.home / "repository")
        # Before 24.1, pip refuses such a URL without a host.
        maar = install(f"maar[local] @ git+file://localhost{repository}", user.home / "venv")
        shutil.rmtree(repository)
        up = user.start(maar, "up", "--nodes=2", "--gpu-mode=vgpu", "--nodes-per-rack=1")
        read_until(up, "To stop it: Ctrl-C")
        with closing(Kube(user.home / ".maar/kubeconfig", tools, cache=user.home)) as other:
            assert [kinds.key_of(node) for node in other.list(kinds.NODE)] == ["node-0", "node-1"]
            metadata = other.get(kinds.NODE, "node-1")["metadata"]
            assert metadata["labels"]["example.com/rack"] == "rack-1"
            assert cards.REGISTER in metadata["annotations"]
        assert kube.get(kinds.NODE, "node-0") is None

        os.killpg(up.pid, signal.SIGINT)
        assert (up.stdout.read(), up.wait()) == ("Stopped.\n", 0)
        assert_nothing_is_left(user, user.home / ".maar")
        assert "default" in kube.kubectl("get", "queues")

    @pytest.mark.extended
    def test_a_webhook_that_crashes_comes_back(self, owner, directory):
        def webhooks():
            return [each for each in owner.processes() if "webhook" in each.cmdline()]

        (crashed,) = webhooks()
        crashed.kill()
        wait_until(lambda: "The webhook exited" in (directory / "up.log").read_text())
        wait_until(lambda: set(webhooks()) - {crashed})

    def test_down_stops_it_and_nothing_else(self, maar, owner, directory, user):
        bystander = user.start("sleep", "600", cwd=directory)
        down = owner.run(maar, "down", "--dir", directory)
        assert down == "Stopped.\n"
        assert bystander.poll() is None
        assert_nothing_is_left(owner, directory)
        assert (directory / "notes.txt").read_text() == "mine"
        assert (directory / "operator.log").read_text()
        assert files_in(owner.home / ".kube") == {
            owner.home / ".kube/config": OWN_KUBECONFIG.encode()
        }
        assert "No cluster is running" in owner.run(maar, "down", "--dir", directory)


def start_until_etcd_runs(user, maar, *flags):
    up = user.start(maar, "up", *flags)
    wait_until(lambda: any(user.home.glob(".maar/.maar-state*/etcd")))
    return up


@pytest.mark.parametrize(
    ("flags", "number"),
    [([], signal.SIGINT), ([], signal.SIGHUP), (["--detach"], signal.SIGINT)],
    ids=["ctrl-c", "the terminal closes", "ctrl-c before detaching"],
)
@pytest.mark.extended
def test_an_interrupted_start_leaves_nothing(maar, user, flags, number):
    # Under `nohup make test` SIGHUP is ignored, and a child would inherit that.
    inherited = signal.signal(number, signal.default_int_handler)
    try:
        up = start_until_etcd_runs(user, maar, *flags)
    finally:
        signal.signal(number, inherited)
    os.killpg(up.pid, number)
    assert "Traceback" not in up.communicate(timeout=60)[0]
    assert_nothing_is_left(user, user.home / ".maar")


@pytest.mark.extended
def test_a_killed_start_leaves_nothing_running_and_the_next_clears_its_files(maar, user):
    start_until_etcd_runs(user, maar).kill()
    wait_until(lambda: not user.processes())
    (abandoned,) = user.home.glob(".maar/.maar-state*")
    user.start(maar, "up", "--detach")
    wait_until(lambda: not abandoned.exists())
    assert user.run(maar, "down") == "Stopped.\n"
    wait_until(lambda: not user.processes())
    assert list(user.home.glob(".maar/.maar-state*")) == []


@pytest.mark.parametrize(("program", "flags"), [("kube-apiserver", []), ("helm", ["--detach"])])
@pytest.mark.extended
def test_a_failed_start_says_why_and_leaves_nothing(maar, user, tools, program, flags):
    cache = user.home / "cache"
    programs = cache / tools.bin.relative_to(user.environment["XDG_CACHE_HOME"])
    shutil.copytree(tools.bin, programs, copy_function=os.symlink)
    (programs.parent / "complete").touch()
    (programs / program).unlink()
    (programs / program).write_text("#!/bin/sh\necho out of luck >&2\nexit 1\n")
    (programs / program).chmod(0o755)
    user.environment["XDG_CACHE_HOME"] = str(cache)

    output = user.run(maar, "up", *flags, status=1)
    assert f"Error: {program} " in output
    assert "out of luck" in output
    assert_nothing_is_left(user, user.home / ".maar")


def test_a_failed_download_names_the_way_out(maar, user):
    user.environment |= {
        "XDG_CACHE_HOME": str(user.home / "cache"),
        "MAAR_CONDA_CHANNEL": (user.home / "empty-mirror").as_uri(),
    }
    output = user.run(maar, "up", status=1)
    assert "Error: cannot install Kubernetes" in output
    assert "$MAAR_CONDA_CHANNEL" in output


@pytest.mark.extended
def test_a_kubeconfig_of_the_users_in_the_directory_is_kept(maar, user):
    (user.home / "kubeconfig").write_text(OWN_KUBECONFIG)
    assert "is not from a local cluster" in user.run(maar, "up", "--dir=.", status=1)
    assert (user.home / "kubeconfig").read_text() == OWN_KUBECONFIG


def test_the_installed_package_prints_the_crds(maar, user):
    assert list(yaml.safe_load_all(user.run(maar, "crds"))) == list(definitions())
