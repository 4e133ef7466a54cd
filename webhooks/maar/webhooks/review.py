"""The AdmissionReview protocol: what the API server asks, and what a hook answers."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from http import HTTPStatus
from itertools import islice
from typing import Literal

import msgspec

from maar.api.field_errors import FieldError
from maar.api.kinds import Object
from maar.api.unchecked import MAX_NESTING, is_too_deep

MAX_FAULTS = 100
_LONGEST_TEXT = 600


class _Kind(msgspec.Struct):
    kind: str = ""
    group: str = ""


class _Options(msgspec.Struct, rename="camel"):
    field_validation: str = "Warn"


class _Manager(msgspec.Struct, rename="camel"):
    fields_v1: dict[str, Object] = {}


class _Metadata(msgspec.Struct, rename="camel"):
    name: str = ""
    annotations: dict[str, str] | None = None
    managed_fields: list[_Manager] | None = None


class _User(msgspec.Struct):
    username: str = ""


class Request(msgspec.Struct, rename="camel"):
    """Any caller can claim to be any user, so the API server's own CEL decides on rights."""

    uid: str
    operation: Literal["CREATE", "UPDATE", "DELETE"]
    kind: _Kind = msgspec.field(default_factory=_Kind)
    namespace: str = ""
    object: Object | None = None
    old_object: Object | None = None
    options: _Options | None = None
    user_info: _User = msgspec.field(default_factory=_User)

    def __post_init__(self) -> None:
        if self.operation != "DELETE" and self.object is None:
            raise ValueError(f"{self.operation} needs an object")
        if self.operation != "CREATE" and self.old_object is None:
            raise ValueError(f"{self.operation} needs an oldObject")
        # The API server has always checked metadata, even before it calls a mutating hook.
        msgspec.convert(self.body.get("metadata", {}), _Metadata)

    @property
    def body(self) -> Object:
        """The object as it would be stored, or the one that would be deleted."""
        return (self.old_object if self.operation == "DELETE" else self.object) or {}

    @property
    def name(self) -> str:
        """The request's own is empty for a generated name, and when a collection is deleted."""
        return str(self.body.get("metadata", {}).get("name", ""))

    @property
    def field_validation(self) -> str:
        """What the client wants done about an unknown field: Strict, Warn or Ignore."""
        return (self.options or _Options()).field_validation


class _Review(msgspec.Struct):
    request: Request


@dataclass(frozen=True, slots=True)
class AdmissionResult:
    """A request is allowed unless there are faults."""

    faults: list[FieldError] = field(default_factory=list)
    code: HTTPStatus = HTTPStatus.UNPROCESSABLE_ENTITY
    """The status of a refusal."""
    patch: list[Object] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def first_faults(faults: Iterable[FieldError]) -> list[FieldError]:
    """Stops looking once a refusal is full. The one extra fault shows that there are more."""
    return list(islice(faults, MAX_FAULTS + 1))


def decode_request(data: bytes) -> Request:
    request = msgspec.json.decode(data, type=_Review).request
    # Most reviews have too few brackets to be worth the walk.
    brackets = data.count(b"{") + data.count(b"[")
    if brackets > MAX_NESTING and any(map(is_too_deep, (request.object, request.old_object))):
        raise msgspec.ValidationError(f"the object is nested over {MAX_NESTING} levels deep")
    return request


def encode_response(request: Request, verdict: AdmissionResult) -> bytes:
    response: Object = {"uid": request.uid, "allowed": not verdict.faults}
    if verdict.faults:
        response["status"] = _refusal(request, verdict)
    if verdict.patch:
        # msgspec writes bytes as base64, which is what this field holds.
        response |= {"patchType": "JSONPatch", "patch": msgspec.json.encode(verdict.patch)}
    if verdict.warnings:
        response["warnings"] = [_clip(warning) for warning in verdict.warnings[:MAX_FAULTS]]
    review = {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}
    return msgspec.json.encode(review)


def _refusal(request: Request, verdict: AdmissionResult) -> Object:
    faults = [FieldError(_clip(f.path), _clip(f.message)) for f in verdict.faults[:MAX_FAULTS]]
    if len(verdict.faults) > MAX_FAULTS:
        faults.append(FieldError("spec", f"has more faults; these are the first {MAX_FAULTS}"))
    status: Object = {"code": verdict.code.value, "message": "; ".join(map(str, faults))}
    if verdict.code != HTTPStatus.UNPROCESSABLE_ENTITY:
        return status | {"reason": verdict.code.phrase.replace(" ", "")}
    # The shape of the API server's own refusals, which kubectl prints one fault to a line.
    causes = [
        {"reason": "FieldValueInvalid", "field": f.path, "message": f.message} for f in faults
    ]
    subject = {"group": request.kind.group, "kind": request.kind.kind, "name": request.name}
    return status | {"reason": "Invalid", "details": subject | {"causes": causes}}


def _clip(text: str) -> str:
    """Drops the middle, where a user's long value is: the fix comes last."""
    half = _LONGEST_TEXT // 2
    return text if len(text) <= _LONGEST_TEXT else f"{text[:half]}...{text[-half:]}"


def added_warnings(warnings: Iterable[str], before: Iterable[str]) -> list[str]:
    """An update is warned only of what it brings."""
    known = set(before)
    return [each for each in warnings if each not in known]
