"""`maar config import` and `maar config check`, on files as people save them."""

import json
import textwrap

import pytest
import yaml
from typer.testing import CliRunner

from maar.api.policy import default_policy
from maar.cli.main import app

CONF = """\
actions: "enqueue, allocate"
tiers:
- plugins:
  - name: gang
    enablePreemptable: false
  - name: binpack
    arguments:
      binpack.weight: 10
"""
SPEC = yaml.safe_load(CONF)
RESOURCE = {
    "apiVersion": "maar.dev/v1alpha1",
    "kind": "SchedulerConfig",
    "metadata": {"name": "default"},
    "spec": SPEC,
}


def config_map(text, key="volcano-scheduler.conf"):
    return f"apiVersion: v1\nkind: ConfigMap\ndata:\n  {key}: |\n{textwrap.indent(text, '    ')}"


@pytest.fixture
def run(tmp_path):
    def run(command, content):
        path = tmp_path / "settings"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return CliRunner().invoke(app, ["config", command, str(path)])

    return run


SAME = {
    "plain": CONF,
    "saved by Notepad": CONF.replace("\n", "\r\n").encode("utf-8-sig"),
    "redirected by PowerShell": config_map(CONF).replace("\n", "\r\n").encode("utf-16"),
    "between document markers": f"---\n# Ours\n{CONF}---\n",
    "with lookalikes in a comment": f"# \u201cOurs\u201d\u00a0\u2013 tuned\n{CONF}",
    "no for false": CONF.replace("false", "no"),
    "with tags": CONF.replace(": 10", ': !!int "10"').replace(": gang", ": !!str gang"),
    "JSON": json.dumps(SPEC),
    "JSON indented with tabs": json.dumps(SPEC, indent="\t"),
    "a ConfigMap": config_map(CONF),
    "a ConfigMap with a key of its own": config_map(CONF, key="ours.conf"),
    "a whole manifest": f"kind: ServiceAccount\n---\n{config_map(CONF)}---\nkind: Deployment\n",
    "kubectl's list": json.dumps({"kind": "List", "items": [yaml.safe_load(config_map(CONF))]}),
    "a SchedulerConfig read back": yaml.safe_dump(RESOURCE | {"status": {"effective": {}}}),
}

LAUGHS = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 40))
DEEP = "[" * 600 + "]" * 600

REFUSED = {
    "empty": ("# nothing\n", "holds no settings"),
    "indented with a tab": (CONF.replace("  - name: gang", "\t- name: gang"), "line 4, column 1"),
    "a no-break space": (CONF.replace(": gang", ":\u00a0gang"), "line 4 has a no-break space"),
    "curly quotes": ("actions: \u201callocate\u201d\n", "line 1 has a curly quote"),
    "a long dash": (CONF.replace("- plugins", "\u2013 plugins"), "line 3 has a long dash"),
    "Latin-1": (f"# \u00e9\n{CONF}".encode("latin-1"), "save it as UTF-8"),
    "a repeated key": (f"{CONF}actions: allocate\n", '"actions" is already set on line 1'),
    "two documents": (f"{CONF}---\n{CONF}", "several YAML documents"),
    "two ConfigMaps": (f"{config_map(CONF)}---\n{config_map(CONF)}", "2 objects hold settings"),
    "a Helm template": ("actions: {{ .Values.actions }}\n", "unrendered template"),
    "another kind": (config_map(CONF).replace("ConfigMap", "configmap"), "found 'configmap'"),
    "a ConfigMap without its bar": (config_map(CONF).replace(" |", ""), "should be text"),
    "a fault inside a ConfigMap": (
        config_map(CONF.replace("binpack\n", "gnag\n")),
        'data[volcano-scheduler.conf].tiers[0].plugins[1].name: unknown plugin "gnag"',
    ),
    "settings beside spec": (yaml.safe_dump(RESOURCE | {"verbosity": 3}), "go under spec"),
    "a Python tag": ("actions: !!python/name:os.getpid\n", "line 1, column 10"),
    "aliases that explode": (LAUGHS, "expands to more than"),
    "an alias of itself": ("tiers: &a [*a]\n", "names no anchor that ends before it"),
    "aliases of a long text": (f"a: &a {'x' * 100_000}\nb: [{'*a,' * 500}]", "expands to more"),
    "deep YAML": (f"metrics: {DEEP}", "nested too deeply"),
    "deep JSON": (f'{{"kind": "KubeSchedulerConfiguration", "a": {DEEP}}}', "nested too deeply"),
    "NaN": ('{"verbosity": NaN}', "verbosity: Input should be a valid integer"),
    "a number past infinity": ('{"kubeApiQps": 1e999}', "kubeApiQps: Input should be a valid"),
    "JSON with a comment": ('{\n// Ours\n"verbosity": 1}', "line 2 has a // comment"),
    "half a character": ('{"actions": "\\ud800"}', "JSON cannot express"),
    "a terminal escape": ('"a\\e[2J": 1', "a [2J: unknown key"),
    "too large": ("#" * (1024 * 1024 + 1), "exceeds 1 MiB"),
}


@pytest.mark.parametrize("content", SAME.values(), ids=SAME)
def test_import_gives_the_same_resource_however_the_file_was_saved(run, content):
    assert yaml.safe_load(run("import", content).stdout) == RESOURCE
    assert run("check", content).exit_code == 0


@pytest.mark.parametrize(("content", "cause"), REFUSED.values(), ids=REFUSED)
def test_a_bad_file_gives_its_cause_and_nothing_to_apply(run, content, cause):
    result = run("import", content)
    assert (result.exit_code, result.stdout) == (1, "")
    assert cause in result.stderr


def test_an_unquoted_expiry_stays_as_it_was_written(run):
    result = run("import", "temporaryVerbosity: {level: 5, until: 2030-01-31T18:00:00Z}")
    until = yaml.safe_load(result.stdout)["spec"]["temporaryVerbosity"]["until"]
    assert until == "2030-01-31T18:00:00Z"


def test_import_quotes_what_kubectl_would_not_read_as_text(run):
    printed = run("import", 'nodeGroups: [{name: "n"}, {name: "1e3"}]').stdout
    assert printed.endswith("  - name: 'n'\n  - name: '1e3'\n")


def test_volcanos_default_imports_as_maars_default_without_gpupack(run, upstream):
    result = run("import", (upstream / "volcano/volcano-scheduler.conf").read_bytes())
    expected = default_policy().model_dump(exclude_none=True, include={"actions", "tiers"})
    expected["tiers"][-1]["plugins"].remove({"name": "gpupack"})
    assert yaml.safe_load(result.stdout)["spec"] == expected


def test_check_accepts_volcanos_test_configuration(run, upstream):
    result = run("check", (upstream / "volcano/volcano-scheduler-ci.conf").read_bytes())
    assert result.exit_code == 0, result.stderr
