"""`python -m tests.compatibility` tells what works from what is only accepted."""

import json

import pytest

from maar.api import kinds
from tests.compatibility.samples import SETTINGS, samples_in
from tests.compatibility.trial import Trial
from tests.compatibility.verdicts import Outcome
from tests.support.objects import job, task, template


@pytest.mark.extended
def test_it_sorts_the_samples_of_a_page(cluster, tmp_path):
    def typed(body):
        return json.dumps({"apiVersion": kinds.JOB.api_version, "kind": "Job"} | body)

    marked = task(pod_template=template(annotations={"volcano.sh/novel": "1"}))
    ascend = {"name": "deviceshare", "arguments": {"deviceshare.AscendHAMiVNPUEnable": True}}
    blocks = {
        f"$ cat <<EOF | kubectl apply -f -\n{typed(job('plain'))}\nEOF": Outcome.WORKS,
        typed(job("large", tasks=[task(pod_template=template(gpu=9))])): Outcome.WAITS,
        typed(job("key", tasks=[marked])): Outcome.IGNORED,
        typed(job("field", novel=1)): Outcome.IGNORED,
        typed(job("wrong", minAvailable=9)): Outcome.UNEXPLAINED,
        json.dumps([ascend]): Outcome.REFUSED,
        "{apiVersion: v1, kind: Service}": Outcome.FOREIGN,
        "kind: [": Outcome.FAULTY,
    }
    page = tmp_path / "docs" / "user-guide" / "page.md"
    page.parent.mkdir(parents=True)
    page.write_text("".join(f"```\n{each}\n```\n" for each in (*blocks, "some output")))

    samples = list(samples_in(tmp_path))
    assert samples[5].kind == SETTINGS
    verdicts = [Trial(cluster, each, samples).verdict() for each in samples]
    assert [each.outcome for each in verdicts] == list(blocks.values()), verdicts
