"""The manual's links, its examples and its generated reference."""

import re
import shlex
from itertools import takewhile

import pytest
import typer
import yaml

from maar.cli.main import app
from maar.simulate.inputs.checks import faults_in
from maar.simulate.inputs.manifests import Manifests
from tests.support import reference
from tests.support.docs import yaml_example
from tests.support.paths import ROOT
from tests.support.simulating import maar

MAAR = typer.main.get_command(app)
INDEX = ROOT / "docs/index.md"
PAGES = [ROOT / "CONTRIBUTING.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]
each_page = pytest.mark.parametrize(
    "page", [ROOT / "README.md", *PAGES], ids=lambda page: str(page.relative_to(ROOT))
)


def links(page):
    return re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", page.read_text("utf-8"))


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", each.lower()).replace(" ", "-") for each in headings}


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text("utf-8"), re.DOTALL)


def command_lines(page):
    """The arguments of each `maar` in the page's shell examples."""
    scripts = [each.replace("\\\n", "") for each in blocks(page, "(?:sh|console)")]
    for line in re.findall(r"(?m)(?:^|^\$ |[|&] |-- )maar (.*)", "".join(scripts)):
        words = shlex.split(line, comments=True)
        yield list(takewhile(lambda word: word not in ("|", ">", "&&", "&"), words))


def parse(words):
    """Raises for an unknown command or flag, and runs nothing."""
    command = MAAR
    while hasattr(command, "commands"):
        command, words = command.commands[words[0]], words[1:]
    context = command.context_class(command, **command.context_settings)
    command.make_parser(context).parse_args(words)


def manifest_faults(text):
    manifests = Manifests()
    manifests.add(yaml.safe_load_all(text), "the example")
    return [
        each.complaint(fault)
        for each in manifests.objects.values()
        for fault in faults_in(each.kind, each.body, is_stored=False)
    ]


@each_page
def test_every_link_leads_somewhere(page):
    for name, anchor in links(page):
        target = page.parent / name if name else page
        assert target.exists(), name
        assert not anchor or anchor in anchors(target), f"{name}#{anchor}"


def test_the_index_and_the_site_list_every_page():
    listed = [name for name, _ in links(INDEX)]
    assert {(INDEX.parent / name).resolve() for name in listed} == set(PAGES) - {INDEX}
    in_site = re.findall(r": (\S+\.md)$", (ROOT / "mkdocs.yml").read_text(), re.MULTILINE)
    assert set(in_site) == {"index.md", *(each.replace("../", "repository/") for each in listed)}


@each_page
def test_every_manifest_is_valid(page):
    for block in blocks(page, "yaml"):
        first, *_ = yaml.safe_load_all(block)
        if "apiVersion" in first:
            assert manifest_faults(block) == []


@each_page
def test_every_command_line_parses(page):
    for words in command_lines(page):
        parse(words)


def test_each_part_of_a_job_in_the_docs_is_valid_in_a_whole_one():
    job, *parts = map(yaml.safe_load, blocks(ROOT / "docs/jobs.md", "yaml"))
    worker, _ = job["spec"]["tasks"]
    for part in parts:
        spec = {"tasks": [worker | part[0]]} if isinstance(part, list) else part["spec"]
        assert manifest_faults(yaml.safe_dump(job | {"spec": job["spec"] | spec})) == []


def test_a_faulty_example_is_noticed():
    assert ["job", "resume", "train"] in command_lines(ROOT / "docs/jobs.md")
    with pytest.raises(Exception, match="No such option"):
        parse(["job", "list", "--mien"])
    job = yaml_example("jobs.md", containing="kind: Job")
    assert manifest_faults(job.replace("replicas:", "replica:"))


def test_the_job_over_its_cap_gets_the_reason_in_the_docs(tmp_path):
    page = ROOT / "docs/queues.md"
    run = next(each for each in command_lines(page) if each[:2] == ["job", "run"])
    (tmp_path / "job.yaml").write_text(maar(*run, "--dry-run").stdout)
    (tmp_path / "queues.yaml").write_text(yaml_example("queues.md", containing="name: vision"))
    printed = maar("simulate", tmp_path, ROOT / "examples/simulation/cluster.yaml")
    assert blocks(page, "text")[0] in printed.stdout


@pytest.mark.parametrize("name", reference.PAGES)
def test_the_reference_is_up_to_date(name):
    written = (reference.FOLDER / name).read_text("utf-8")
    assert written == reference.fresh(name), "run `make reference`"


def test_a_key_or_a_chart_value_needs_a_description():
    keys = reference.keys_in('A = "maar.dev/a"\n"""Said."""\nB = "maar.dev/b"\n')
    with pytest.raises(reference.UndescribedError, match=r"describe \['maar.dev/b']"):
        reference.described("annotations", {key: text for key, _, text in keys})
    values = reference.values_in("a:\n  # Said.\n  b: 1\n  c: {d: 2}\n")
    with pytest.raises(reference.UndescribedError, match=r"describe \['a.c']"):
        reference.described("values", {name: text for name, _, text in values})
