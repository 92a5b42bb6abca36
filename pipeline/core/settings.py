"""The base class of settings, and the annotated types of their values."""

from collections.abc import Iterator
from contextlib import suppress
from enum import Enum
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, WrapValidator


class ParameterScope(Enum):
    """The effect of changing a setting on stored results. Declare it in `Annotated`."""

    IDENTITY = "a different point, with its own seed; the default"
    STORAGE = "the same chains, but records that cannot be mixed with the stored ones"
    RUNTIME = "the same records, continued or presented differently"


class Settings(BaseModel):
    """Validated, immutable settings, whose defaults are in conf/.

    A new setting of scope `IDENTITY` must be None when it has no effect, so that the points of
    stored studies keep their keys.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    def flatten_values(
        self, *scopes: ParameterScope, prefix: str = ""
    ) -> Iterator[tuple[str, Any]]:
        """Yield `prefix` + dotted name, and the value, of each setting in one of `scopes`."""
        for name, field in type(self).model_fields.items():
            scope = next(
                (item for item in field.metadata if isinstance(item, ParameterScope)),
                ParameterScope.IDENTITY,
            )
            value = getattr(self, name)
            if scope not in scopes:
                continue
            if isinstance(value, Settings):
                yield from value.flatten_values(*scopes, prefix=f"{prefix}{name}.")
            else:
                yield prefix + name, value


class ConfigGroupOption(Settings):
    """The settings of one option of a config group, such as `sampler=wolff`."""

    name: str

    def restore_stream(self, stream: int) -> Self:
        """Return the option as it was defined under an earlier random `stream`, for reading."""
        return self


def format_validation_error(key: str, details: Any) -> str:
    """Format one entry of pydantic's `ValidationError.errors()` as KEY=VALUE: message."""
    message = details["msg"].removeprefix("Value error, ").removeprefix("Input ")
    value = "" if isinstance(details["input"], dict) else f"={details['input']}"
    return f"{key}{value}: {message}" if key else str(message)


def _coerce_integer(value: Any) -> Any:
    """Accept the text 1e5 as an integer, and reject booleans."""
    if isinstance(value, bool):
        return str(value)
    if isinstance(value, str) and not value.isdigit():
        with suppress(ValueError):
            return float(value)
    return value


def _validate_or_auto(value: Any, validate: Any) -> Any:
    try:
        return validate(value)
    except ValidationError as error:
        raise ValueError(f"{error.errors()[-1]['msg']}, or auto") from None


NonNegativeInt = Annotated[int, Field(ge=0), BeforeValidator(_coerce_integer)]
PositiveInt = Annotated[int, Field(ge=1, le=2**46), BeforeValidator(_coerce_integer)]
NonNegativeIntOrAuto = Annotated[Literal["auto"] | NonNegativeInt, WrapValidator(_validate_or_auto)]
PositiveIntOrAuto = Annotated[Literal["auto"] | PositiveInt, WrapValidator(_validate_or_auto)]
PositiveFloat = Annotated[float, Field(gt=0)]
#: The bounds keep squares and ratios of energies finite.
Temperature = Annotated[float, Field(gt=0), Field(le=1e100)]
Energy = Annotated[float, Field(ge=-1e100, le=1e100)]
