"""The CRDs keep unknown fields, so the API server no longer speaks of them, and a hook must."""

from dataclasses import replace
from itertools import islice

from maar.api.field_errors import FieldError
from maar.api.kinds import Kind
from maar.api.unknown_fields import unknown_fields
from maar.webhooks.review import MAX_FAULTS, AdmissionResult, Request
from maar.webhooks.server import Hook


async def naming_unknown_fields(kind: Kind, hook: Hook, request: Request) -> AdmissionResult:
    """Each one that the request brings draws a warning. One that looks like a misspelling is
    refused if the client asks for strict validation, as kubectl does.
    A misplaced amount always is."""
    result = await hook(request)
    if request.object is None:
        return result
    stored = {each.path for each in unknown_fields(kind.name, request.old_object or {})}
    brought = (e for e in unknown_fields(kind.name, request.object) if e.path not in stored)
    faults, warnings = list(result.faults), list(result.warnings)
    for each in islice(brought, MAX_FAULTS):
        if each.home:
            faults.append(FieldError(each.path, each.misplacement))
        elif request.field_validation == "Strict" and (meant := each.meant):
            advice = f'did you mean "{meant}"? To store it as it is, pass --validate=warn'
            faults.append(FieldError(each.path, f"unknown field: {advice}"))
        elif request.field_validation != "Ignore":
            warnings.append(str(each))
    return replace(result, faults=faults, warnings=warnings)
