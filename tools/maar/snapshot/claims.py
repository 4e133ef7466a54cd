"""What the claim controller makes for a new pod."""

from collections.abc import Iterator, Mapping

from maar.api.kinds import Object, object_key
from maar.api.views import PodView
from maar.scheduler.devices.claims.known import references


def generated_claims(
    view: PodView, templates: Mapping[str, Object]
) -> Iterator[tuple[str, Object]]:
    """Each with the name of its entry in the pod's spec. A missing template makes none."""
    pod = view.metadata
    owner = {"kind": "Pod", "name": pod.name, "uid": pod.uid, "controller": True}
    for key, entry in references(view):
        template_key = object_key(pod.namespace, entry.get("resourceClaimTemplateName") or "")
        if not key and (template := templates.get(template_key)):
            # No real object has a colon in its name.
            name = f"{pod.uid}:{entry.get('name', '')}"
            metadata: Object = {"name": name, "namespace": pod.namespace, "uid": name}
            metadata["ownerReferences"] = [owner]
            spec = template["spec"].get("spec") or {}
            yield entry.get("name", ""), {"metadata": metadata, "spec": spec}
