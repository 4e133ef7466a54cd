from bisect import bisect_left

import pytest
from hypothesis import given
from hypothesis import strategies as st

from maar.jobs.names import Hosts
from maar.jobs.plugins import plugin_warnings
from maar.jobs.pytorch import PyTorchFlags
from tests.support.rendering import container_of, env_of, faults_in, job_of, objects_of


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["--port=1"], {"port": 1}),
        (["-port=1"], {"port": 1}),
        (["--port", "1", "--master", "a"], {"port": 1, "master": "a"}),
        (["--port=1", "--port=2"], {"port": 2}),
        (["", " --port=1 ", "--master=a\n"], {"port": 1, "master": "a"}),
        (["--wait-master-image=a=b"], {"wait_master_image": "a=b"}),
        (["--wait-master-enabled", "--port=1"], {"wait_master_enabled": True, "port": 1}),
        (["--wait-master-enabled=T"], {"wait_master_enabled": True}),
        (["--wait-master-enabled=0"], {"wait_master_enabled": False}),
    ],
)
def test_flags_are_read_as_go_reads_them(arguments, expected):
    flags, remarks = PyTorchFlags.parse(arguments, path="flags")
    assert (flags.model_dump(exclude_unset=True), remarks) == (expected, ([], []))


@pytest.mark.parametrize(
    ("plugin", "arguments", "fault"),
    [
        ("pytorh", [], 'pytorh: there is no such plugin: did you mean "pytorch"?'),
        ("mpi", ["", "--port=ssh"], "mpi[1]: --port should be a valid integer"),
        ("mpi", ["--port=65536"], "mpi[0]: --port should be less than or equal to 65535"),
        ("mpi", ["--port=1"] * 101, "mpi: give at most 100 arguments"),
        ("mpi", ["--master=mastr"], 'mpi: the master task "mastr" does not exist'),
        ("svc", ["--inject-hosts-env=maybe"], "svc[0]: --inject-hosts-env should be a valid bool"),
        ("ray", [], 'ray: the head task "head" does not exist'),
        ("ray", ["--head=master", "--port=8265"], "ray: give --port, --dashboardPort and"),
        ("pytorch", ["--master=master --port=1"], "pytorch[0]: --master has a space in its value"),
        ("ssh", ["--ssh-private-key=hush"], "ssh: --ssh-private-key is not a PEM or OpenSSH key"),
        ("ssh", ["--ssh-private-key=" + "hush" * 5000], "ssh[0]: --ssh-private-key should have"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_fault_names_its_place_and_quotes_no_key(plugin, arguments, fault):
    (found,) = faults_in(job_of({plugin: arguments}, master=1))
    assert found.startswith(f"spec.plugins.{fault}")
    assert "hush" not in found


@pytest.mark.parametrize(
    ("plugin", "arguments", "warning"),
    [
        ("ssh", ["--no-root"], "ssh[0]: --no-root is retired, and has no effect: for another user"),
        ("env", ["--x"], "env[0]: --x is unknown, and has no effect: remove it"),
        ("mpi", ["--prot=1"], 'mpi[0]: --prot is unknown, and has no effect: did you mean "--po'),
        ("mpi", ["--port"], "mpi[0]: --port has no effect without a value"),
        ("mpi", ["--port 22"], "mpi[0]: is no flag"),
        ("mpi", ["\N{EN DASH}port=22"], "mpi[0]: is no flag"),
        ("svc", ["--inject-hosts-env", "false"], "svc[1]: is no flag"),
        ("ssh", ["--ssh-public-key=hush"], "ssh: --ssh-public-key has no effect without"),
        ("ssh", ["--ssh-privatekey=hush"], "ssh[0]: --ssh-privatekey is unknown"),
        ("ssh", ["-----BEGIN hush"], "ssh[0]: is no flag"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_an_argument_that_volcano_passes_over_draws_only_a_warning(plugin, arguments, warning):
    job = job_of({plugin: arguments}, master=1)
    (found,) = map(str, plugin_warnings(job))
    assert found.startswith(f"spec.plugins.{warning}")
    assert "hush" not in found
    assert faults_in(job) == []
    assert container_of(job, "master") == container_of(job_of({plugin: []}, master=1), "master")


def test_the_flags_after_an_unknown_one_count():
    flags, _ = PyTorchFlags.parse(["--retired", "--port=1"], path="flags")
    assert flags.port == 1


@pytest.mark.parametrize(
    ("name", "plugin", "replicas", "fault"),
    [
        ("n" * 59, "ssh", 11, None),
        ("n" * 60, "ssh", 1, "spec.tasks[0].name: its first pod would be named"),
        ("n" * 59, "svc", 10, None),
        ("n" * 59, "svc", 11, "spec.tasks[0].name: its last pod would be named"),
        ("a.b", "ssh", 1, None),
        ("a.b", "svc", 1, "metadata.name: the svc plugin names a Service"),
        ("7b", "pytorch", 1, "metadata.name: the svc plugin names a Service"),
        ("n" * 54, "ray", 1, None),
        ("n" * 55, "ray", 1, "metadata.name: the ray plugin's Service would be named"),
    ],
)
def test_derived_names_are_checked_at_the_highest_index(name, plugin, replicas, fault):
    flags = ["--head=w"] if plugin == "ray" else []
    faults = faults_in(job_of({plugin: flags}, name=name, w=replicas))
    assert [each[: len(fault or "")] for each in faults] == ([fault] if fault else [])


@given(replicas=st.integers(0, 1200), fixed=st.sampled_from(["", "boss"]))
def test_a_host_lists_length_is_known_without_making_it(replicas, fixed):
    hosts = Hosts("job-task-", replicas, "job", fixed)
    assert hosts.joined_length == len(hosts.joined(","))


def variable_bytes(name, value):
    return len(f"{name}={value}\0")


def hosts_variable(job):
    data = objects_of(job)["ConfigMap/train-svc"]["data"]
    return variable_bytes("VC_WORKER_HOSTS", data["VC_WORKER_HOSTS"])


def config_map(job):
    return sum(map(len, objects_of(job)["ConfigMap/train-svc"]["data"].values()))


def mpi_host(job):
    return variable_bytes("MPI_HOST", env_of(container_of(job, "master"))["MPI_HOST"])


def tf_config(job):
    last = container_of(job, "worker", job.spec.tasks[1].replicas - 1)
    return variable_bytes("TF_CONFIG", env_of(last)["TF_CONFIG"])


@pytest.mark.parametrize(
    ("plugins", "size", "limit", "named"),
    [
        ({"svc": []}, hosts_variable, 2**17, "--inject-hosts-env=false"),
        ({"svc": ["--inject-hosts-env=false"]}, config_map, 2**20, "a ConfigMap holds"),
        ({"mpi": [], "svc": ["--inject-hosts-env=false"]}, mpi_host, 2**17, "MPI_HOST"),
        ({"tensorflow": []}, tf_config, 2**17, "TF_CONFIG"),
    ],
)
def test_a_job_is_refused_exactly_when_its_host_lists_outgrow_their_place(
    plugins, size, limit, named
):
    def job(replicas):
        return job_of(plugins, master=1, worker=replicas)

    fewest_refused = bisect_left(range(100_000), True, key=lambda n: bool(faults_in(job(n))))
    assert size(job(fewest_refused - 1)) <= limit < size(job(fewest_refused))
    assert named in faults_in(job(fewest_refused))[0]


def test_two_billion_replicas_are_refused_without_listing_them():
    job = job_of({"mpi": [], "tensorflow": []}, master=1, worker=2**31 - 1)
    assert len(faults_in(job)) == 4


def test_ssh_refuses_more_tasks_than_its_secret_has_room_for():
    tasks = {f"task-{number}": 1 for number in range(3000)}
    (fault,) = faults_in(job_of({"ssh": []}, name="n" * 50, **tasks))
    assert "would not fit in a Secret" in fault
