"""The base class of estimators, which follow the conventions of scikit-learn."""

import dataclasses
from collections.abc import Mapping
from typing import Any, Self

from pydantic import ValidationError

from pipeline.core.errors import InputError
from pipeline.core.settings import Settings, format_validation_error


@dataclasses.dataclass(eq=False)
class Estimator:
    """Parameters are validated on use. The attributes that `fit` sets end in an underscore."""

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the constructor's parameters.

        Parameters
        ----------
        deep : bool
            Ignored, since no parameter is an estimator.

        Returns
        -------
        dict
            The values by parameter name.
        """
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}

    def set_params(self, **parameters: Any) -> Self:
        """Set parameters of the constructor.

        Parameters
        ----------
        **parameters
            The new values. An unknown name raises `InputError`.

        Returns
        -------
        self
        """
        if unknown := set(parameters) - set(self.get_params()):
            raise InputError(f"{type(self).__name__} has no parameter {min(unknown)}")
        vars(self).update(parameters)
        return self

    def _check_is_fitted(self) -> None:
        if "n_features_in_" not in vars(self):
            raise InputError(f"this {type(self).__name__} has not been fitted; call fit first")


def validate_settings[AnySettings: Settings](
    settings_class: type[AnySettings], values: Mapping[str, Any]
) -> AnySettings:
    """Validate the entries of `values` that are fields of `settings_class`; ignore the others."""
    fields = {name: values[name] for name in settings_class.model_fields if name in values}
    try:
        return settings_class.model_validate(fields)
    except ValidationError as error:
        details = error.errors()[0]
        key = str(details["loc"][0]) if details["loc"] else ""
        raise InputError(format_validation_error(key, details)) from None
