"""A job plugin's flags, written as for a Go program: `--port=1`, `-port 1`, or a bare boolean."""

import re
from collections.abc import Mapping, Sequence
from typing import Annotated, ClassVar, NamedTuple, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError

from maar.api.field_errors import FieldError, suggestion


def _one_word(value: str) -> str:
    if len(value.split()) > 1:
        raise ValueError("has a space in its value: write each flag as one item of the list")
    return value


Port = Annotated[int, Field(ge=1, le=65535)]
Name = Annotated[str, Field(min_length=1, max_length=1024), AfterValidator(_one_word)]

_FLAG = re.compile(r"--?([A-Za-z][\w-]{0,39})(?:=(.*))?", re.DOTALL | re.ASCII)
_MOST_ARGUMENTS = 100
_NOT_A_FLAG = 'is no flag, and has no effect: write each as one item, like "--name=value"'


class Remarks(NamedTuple):
    faults: list[FieldError]
    """Values that a flag cannot take."""
    ignored: list[FieldError]
    """Arguments that set no flag."""


class PluginFlags(BaseModel):
    """A field's flag is its name with dashes, unless it has an alias."""

    model_config = ConfigDict(
        alias_generator=lambda name: name.replace("_", "-"), frozen=True, defer_build=True
    )

    RETIRED: ClassVar[Mapping[str, str]] = {}
    """Flags that Volcano once had, with what to write instead."""

    @classmethod
    def parse(cls, arguments: Sequence[str], *, path: str) -> tuple[Self, Remarks]:
        """A faulty flag keeps its default. No remark quotes a value: one may be a private key."""
        if len(arguments) > _MOST_ARGUMENTS:
            return cls(), Remarks(
                [FieldError(path, f"give at most {_MOST_ARGUMENTS} arguments")], []
            )
        values, paths, ignored = cls._split(arguments, path)
        remarks = Remarks([], ignored)
        try:
            return cls.model_validate(values), remarks
        except ValidationError as error:
            for problem in error.errors():
                flag = str(problem["loc"][0])
                complaint = re.sub(
                    r"^(Input|String|Value error,) |, unable to .*", "", problem["msg"]
                )
                remarks.faults.append(FieldError(paths[flag], f"--{flag} {complaint}"))
                del values[flag]
        return cls.model_validate(values), remarks

    @classmethod
    def _split(
        cls, arguments: Sequence[str], path: str
    ) -> tuple[dict[str, str], dict[str, str], list[FieldError]]:
        """Each flag's text, the path at which it stands, and the arguments that are no flags."""
        types = {str(field.alias): field.annotation for field in cls.model_fields.values()}
        values, paths, ignored = {}, {}, []
        remaining = enumerate(arguments)
        for position, argument in remaining:
            here = f"{path}[{position}]"
            if (match := _FLAG.fullmatch(argument.strip())) is None:
                if argument.strip():
                    ignored.append(FieldError(here, _NOT_A_FLAG))
                continue
            flag, value = match.groups()
            if flag not in types:
                advice = cls.RETIRED.get(flag) or suggestion(f"--{flag}", (f"--{k}" for k in types))
                state = "retired" if flag in cls.RETIRED else "unknown"
                why = f"is {state}, and has no effect: {advice}"
                ignored.append(FieldError(here, f"--{flag} {why}"))
                continue
            if value is None:
                is_boolean = types[flag] in (bool, bool | None)
                value = "true" if is_boolean else next(remaining, (0, None))[1]
            if value is None:
                why = f'has no effect without a value: write "--{flag}=value"'
                ignored.append(FieldError(here, f"--{flag} {why}"))
            else:
                values[flag], paths[flag] = value.strip(), here
        return values, paths, ignored
