"""The base of every resource model, and the field types that they share."""

from collections.abc import Iterator
from typing import Annotated, Any, ClassVar, NamedTuple, Self

from pydantic import BaseModel, ConfigDict, Field, GetPydanticSchema, WithJsonSchema
from pydantic.alias_generators import to_camel

from maar.api.field_errors import FieldError, suggestion
from maar.api.kinds import Kind, Object, object_key
from maar.api.quantity import QUANTITY_PATTERN

STORED_DEFAULT: dict[str, Any] = {"x-stored-default": True}
"""Marks a default that the API server fills in. Only Volcano's own are marked: a client that
compares whole specs would answer any other with endless updates."""

Count = Annotated[int, Field(ge=0, le=2**31 - 1)]
Timestamp = Annotated[str, WithJsonSchema({"type": "string", "format": "date-time"})]
Opaque = Annotated[
    Object, WithJsonSchema({"type": "object", "x-kubernetes-preserve-unknown-fields": True})
]
# A plain union would make two complaints, at paths that end in `.str` and `.int`.
_ONE_COMPLAINT = GetPydanticSchema(
    lambda source, schema_of: {
        **schema_of(source),
        "custom_error_type": "quantity",
        "custom_error_message": 'write a quantity like 2, 500m, 16Gi or, in quotes, "0.5"',
    }
)
ResourceList = dict[
    str,
    Annotated[
        str | int,
        _ONE_COMPLAINT,
        WithJsonSchema(
            {
                "anyOf": [{"type": "integer"}, {"type": "string"}],
                "pattern": QUANTITY_PATTERN,
                "x-kubernetes-int-or-string": True,
            }
        ),
    ],
]


class Model(BaseModel):
    """Fields are snake_case in Python and camelCase on the wire."""

    model_config = ConfigDict(
        alias_generator=to_camel, validate_by_name=True, serialize_by_alias=True, defer_build=True
    )


class OpenModel(Model):
    """Keeps unknown keys, as the API server then does, so that they can be refused by name."""

    model_config = ConfigDict(extra="allow")

    TAKES_OTHER_KEYS: ClassVar[bool] = False
    """Whether keys beside its fields have a meaning, so that `unknown_keys` leaves them alone."""


class StatusModel(Model):
    """A part of a status that is written whole. It keeps what a newer Volcano or Maar wrote."""

    model_config = ConfigDict(extra="allow")

    @property
    def newer_fields(self) -> Object:
        own = type(self).model_fields
        return {key: value for key, value in (self.model_extra or {}).items() if key not in own}


def unknown_keys(part: object, path: str = "") -> Iterator[FieldError]:
    """A fault for each one, in any OpenModel within `part`."""
    if isinstance(part, list):
        for index, each in enumerate(part):
            yield from unknown_keys(each, f"{path}[{index}]")
    elif isinstance(part, dict):
        for key, each in part.items():
            if isinstance(each, OpenModel):
                yield from unknown_keys(each, f"{path}.{key}")
    elif isinstance(part, OpenModel):
        names = {field.alias or name: name for name, field in type(part).model_fields.items()}
        for key in () if part.TAKES_OTHER_KEYS else part.model_extra or ():
            here = f"{path}.{key}".removeprefix(".")
            yield FieldError(here[:200], f"unknown key; {suggestion(key, names)}")
        for key, name in names.items():
            yield from unknown_keys(getattr(part, name), f"{path}.{key}")


class OwnerReference(Model):
    api_version: str = Field(description="The API version of the object.")
    kind: str = Field(description="The kind of the object.")
    name: str = Field(description="The name of the object.")
    uid: str = Field(description="The UID of the object.")
    controller: bool | None = Field(None, description="Whether it is the managing controller.")
    block_owner_deletion: bool | None = Field(
        None, description="Whether its foreground deletion waits for this object."
    )


class Metadata(Model):
    name: str = ""
    generate_name: str = ""
    namespace: str = ""
    uid: str = ""
    resource_version: str = ""
    generation: int = 0
    creation_timestamp: str | None = None
    deletion_timestamp: str | None = None
    labels: dict[str, str] = Field(default_factory=dict)
    annotations: dict[str, str] = Field(default_factory=dict)
    owner_references: list[OwnerReference] = Field(default_factory=list)


class Column(NamedTuple):
    """A column of `kubectl get`."""

    name: str
    type: str
    json_path: str
    wide: bool = False


AGE = Column("AGE", "date", ".metadata.creationTimestamp")


class Resource(Model):
    KIND: ClassVar[Kind]
    SHORT_NAMES: ClassVar[tuple[str, ...]] = ()
    COLUMNS: ClassVar[tuple[Column, ...]] = ()
    STATUS_SUBRESOURCE: ClassVar[bool] = False

    metadata: Annotated[Metadata, WithJsonSchema({"type": "object"})] = Field(
        default_factory=Metadata
    )

    # The API server keeps a key like `min_available`, unchecked. It is not `minAvailable`.
    @classmethod
    def model_validate(cls, obj: Any, **options: Any) -> Self:
        options["by_name"] = False
        return super().model_validate(obj, **options)

    @classmethod
    def model_validate_json(cls, json_data: str | bytes | bytearray, **options: Any) -> Self:
        options["by_name"] = False
        return super().model_validate_json(json_data, **options)

    @property
    def key(self) -> str:
        return object_key(self.metadata.namespace, self.metadata.name)

    def as_controller(self) -> Object:
        """The owner reference that this resource's children carry."""
        return {
            "apiVersion": self.KIND.api_version,
            "kind": self.KIND.name,
            "name": self.metadata.name,
            "uid": self.metadata.uid,
            "controller": True,
            "blockOwnerDeletion": True,
        }
