"""The settings of `model=potts`."""

from typing import Annotated

from pydantic import Field

from pipeline.core.errors import InputError
from pipeline.core.settings import PositiveInt
from pipeline.core.study import Input
from pipeline.models.potts import Potts
from pipeline.models.settings import LatticeSettings

MAX_SITES = 2**22
_MAX_STATE_COUNT = 256  # one byte per spin
_ISING_ONLY_SETTINGS = ("coupling_y", "coupling_z", "next_coupling", "offsets", "weights")


class PottsSettings(LatticeSettings):
    states: Annotated[PositiveInt, Field(ge=2, le=_MAX_STATE_COUNT)]

    def build_model(self, data: Input | None, seed: int) -> Potts:  # type: ignore[override]
        for name in _ISING_ONLY_SETTINGS:
            if getattr(self, name) is not None:
                raise InputError(f"model.{name}: a Potts lattice has one coupling, model.coupling")
        if self.coupling < 0:
            raise InputError(
                f"model.coupling={self.coupling}: a Potts coupling may not be negative"
            )
        lattice = super().build_model(data, seed)
        if lattice.site_count > MAX_SITES:
            raise InputError(f"L={self.L}: a Potts lattice may have at most {MAX_SITES:,} sites")
        return Potts(lattice, self.states)
