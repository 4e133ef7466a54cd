"""The scheduler's settings: each value in effect with its source, and the spec to edit."""

import yaml

from maar.api import kinds
from maar.api.kinds import Object
from maar.api.schedulerconfig import CONFIG_NAME, SchedulerConfigSpec
from maar.frontend.requests import require
from maar.kube.client import Client
from maar.ui.request import Request


async def in_effect(client: Client, request: Request) -> Object:
    body = await require(client, kinds.SCHEDULER_CONFIG, CONFIG_NAME)
    status, spec = body.get("status", {}), body.get("spec")
    about = {field.alias: field.description for field in SchedulerConfigSpec.model_fields.values()}
    faults = [each["message"] for each in status.get("conditions", ()) if each["status"] != "True"]
    return {
        "settings": [
            {
                "name": name,
                "about": about.get(name, ""),
                "value": _text(each.get("value")),
                "source": each["source"],
                "until": each.get("until", ""),
                "overrides": [
                    f"{o['source']}: {_text(o.get('value'))}" for o in each.get("overrides", ())
                ],
            }
            for name, each in sorted(status.get("effective", {}).items())
        ],
        "notes": [*faults, *status.get("notes", ()), *status.get("loadProblems", ())],
        "spec": yaml.safe_dump(spec, allow_unicode=True) if spec else "",
        "revision": revision_of(body),
    }


def revision_of(config: Object) -> str:
    """It changes with the spec, and not with the status."""
    return f"{config['metadata']['uid']}/{config['metadata']['generation']}"


def _text(value: object) -> str:
    text = yaml.safe_dump(value, default_flow_style=None, allow_unicode=True)
    return text.removesuffix("...\n").strip()
