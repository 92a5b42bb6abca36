"""The settings under `model`."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from pipeline.core.errors import InputError
from pipeline.core.settings import ConfigGroupOption, Energy, PositiveInt
from pipeline.core.study import Input
from pipeline.models.base import Model
from pipeline.models.geometries import GEOMETRIES, Geometry, build_geometry
from pipeline.models.lattice import Lattice

MAX_SITES = 2**27


def _validate_offset(offset: Any) -> Any:
    if not isinstance(offset, list | tuple):
        raise ValueError("give each offset its own brackets, as in [[1,0],[0,1]] or [[1],[2]]")
    return offset


Length = Annotated[PositiveInt, Field(ge=2)]
Offset = Annotated[
    tuple[int, ...], Field(min_length=1, max_length=6), BeforeValidator(_validate_offset)
]


class ModelSettings(ConfigGroupOption):
    """The base class of the options of the config group `model`."""

    @abstractmethod
    def build_model(self, data: Input | None, seed: int) -> Model:
        """Build the model from the study's input `data` and `seed`. Callers cache the result."""

    def read_input(self, sources: Sequence[Any]) -> Input | None:
        """Read the files or objects in `sources`. By default a model takes none."""
        if len(sources):
            raise InputError(f"model={self.name} reads no input")
        return None


class LatticeSettings(ModelSettings):
    lattice: Literal["chain", "square", "cubic", "triangular", "honeycomb", "kagome"]
    L: Length
    coupling: Energy
    boundary: Literal["periodic", "open"]
    Ly: Length | None = None
    Lz: Length | None = None
    coupling_y: Energy | None = None
    coupling_z: Energy | None = None
    next_coupling: Energy | None = None
    offsets: Annotated[tuple[Offset, ...], Field(min_length=1, max_length=256)] | None = None
    weights: tuple[Energy, ...] | None = None

    def build_model(self, data: Input | None, seed: int) -> Lattice:
        name, geometry, couplings = (
            self._build_custom_bonds() if self.offsets else self._get_builtin_bonds()
        )
        shape = self._resolve_per_axis("L", ("Ly", "Lz"), geometry.dimension_count, "axes")
        periodic = self.boundary == "periodic"
        lattice = geometry.build_lattice(
            name, shape, couplings, self.next_coupling or 0.0, periodic
        )
        if lattice.site_count > MAX_SITES:
            raise InputError(f"L={self.L}: a lattice may have at most {MAX_SITES:,} sites")
        for bond in lattice.bonds:
            if any(abs(step) >= length for step, length in zip(bond.offset, shape, strict=True)):
                raise InputError(
                    f"L={self.L}: a box of {' × '.join(map(str, shape))} cells is too short "
                    f"for the bond {list(bond.offset)}"
                )
        return lattice

    def _resolve_per_axis(
        self, default_name: str, override_names: tuple[str, ...], count: int, noun: str
    ) -> Any:
        """Return `count` values: the setting `default_name`, overridden from the second on."""
        values = [getattr(self, default_name)] * count
        for axis, name in enumerate(override_names, 1):
            if (value := getattr(self, name)) is not None:
                if axis >= count:
                    raise InputError(f"model.{name}: this lattice has too few {noun} ({count})")
                values[axis] = value
        return tuple(values)

    def _get_builtin_bonds(self) -> tuple[str, Geometry, Sequence[float]]:
        if self.weights is not None:
            raise InputError("model.weights requires model.offsets")
        geometry, override_names = GEOMETRIES[self.lattice], ("coupling_y", "coupling_z")
        couplings = self._resolve_per_axis(
            "coupling", override_names, len(geometry.nearest), "bond directions"
        )
        return self.lattice, geometry, couplings

    def _build_custom_bonds(self) -> tuple[str, Geometry, Sequence[float]]:
        """An offset and its opposite name the same bond, which counts once."""
        offsets = self.offsets or ()
        weights = (1.0,) * len(offsets) if self.weights is None else self.weights
        for name in ("coupling_y", "coupling_z", "next_coupling"):
            if getattr(self, name) is not None:
                raise InputError(f"model.{name}: with model.offsets, use model.weights instead")
        if self.lattice != "square":
            raise InputError("model.offsets replaces model.lattice; set only one of the two")
        if len(weights) != len(offsets):
            raise InputError(
                f"model.weights must have {len(offsets)} values, one per offset, got {len(weights)}"
            )
        bonds: dict[tuple[int, ...], float] = {}
        for offset, weight in zip(offsets, weights, strict=True):
            if len(offset) != len(offsets[0]):
                raise InputError(f"model.offsets: {list(offset)} differs in length from the first")
            if not any(offset):
                raise InputError(f"model.offsets: {list(offset)} would join a site to itself")
            if bonds.setdefault(max(offset, tuple(-step for step in offset)), weight) != weight:
                raise InputError(
                    f"model.weights: the bond {list(offset)} has two different weights"
                )
        return "custom", build_geometry(list(bonds)), [self.coupling * w for w in bonds.values()]
