"""What the tests of tenants at admission share."""

from maar.api import keys
from maar.doctor.findings import Install, components
from tests.support import volcano
from tests.support.actions import create_namespace

TEAM, OTHER = "team", "other"
RUNNING = {"phase": "Running", "running": 1}
SCHEDULERS_OWN = dict.fromkeys(keys.SCHEDULERS_OWN, "the scheduler's")
EVERYTHING = [("*", "*", "*")]


def annotated(body, annotations):
    return body | {"metadata": body["metadata"] | {"annotations": annotations}}


def annotate(user, kind, key, annotations):
    return user.patch(kind, key, {"metadata": {"annotations": annotations}})


def account(plane, name, rights, **options):
    namespace = create_namespace(plane.kube)
    volcano.create_account(plane.kube, namespace, name, rights, **options)
    return namespace, plane.as_service_account(namespace, name)


def doctor(admin, check):
    async def run():
        install = Install(admin.client, [], await components(admin.client, "webhook"), [])
        return "\n".join([each.text async for each in check(install)])

    return admin.run(run())


def budget(name, namespace, job_name, **spec):
    selector = {"matchLabels": {keys.JOB_NAME: job_name}}
    return {
        "metadata": {"name": name, "namespace": namespace},
        "spec": {"selector": selector, **spec},
    }
