"""The settings of models with quenched disorder, and of the overlaps measured for them."""

from functools import lru_cache
from typing import Annotated, Self

from pydantic import Field, PrivateAttr

from pipeline.core.errors import InputError
from pipeline.core.settings import Energy, NonNegativeInt, PositiveInt
from pipeline.core.study import Input
from pipeline.models.base import IsingModel, Model
from pipeline.models.lattice import Lattice
from pipeline.models.settings import LatticeSettings, ModelSettings
from pipeline.studies.disorder.model import (
    Disorder,
    DistributionName,
    Realization,
    build_disordered_lattice,
    build_sherrington_kirkpatrick,
)
from pipeline.studies.disorder.overlap_accumulator import OverlapAccumulator
from pipeline.studies.equilibrium.accumulator_settings import AccumulatorSettings

MAX_BONDS = 2**25
MAX_COMPLETE_GRAPH_SITES = 4096
Fraction = Annotated[float, Field(ge=0, lt=1)]
Magnitude = Annotated[float, Field(ge=0, le=1e50)]


class _RandomModelSettings(ModelSettings):
    realization: NonNegativeInt
    random_field: Magnitude
    field_disorder: DistributionName
    #: Private, since it comes from a study's manifest and is not a setting.
    _is_stream_1: bool = PrivateAttr(False)

    def restore_stream(self, stream: int) -> Self:
        restored = self.model_copy()
        restored._is_stream_1 = stream == 1
        return restored

    def _build_disorder(self, seed: int) -> Disorder:
        return Disorder(
            seed,
            self.realization,
            fields=self.field_disorder,
            field_strength=self.random_field,
            stream_1=self._is_stream_1,
        )


class DisorderedSettings(LatticeSettings, _RandomModelSettings):
    disorder: DistributionName | None
    negative_share: Annotated[float, Field(ge=0, le=0.5)] | None
    mean_coupling: Magnitude | None
    dilution: Fraction
    vacancies: Fraction

    def build_model(self, data: Input | None, seed: int) -> Realization:  # type: ignore[override]
        for name, distribution in {
            "negative_share": "bimodal",
            "mean_coupling": "gaussian",
        }.items():
            if getattr(self, name) is not None and self.disorder != distribution:
                raise InputError(f"model.{name} requires model.disorder={distribution}")
        fraction = self.negative_share
        disorder = self._build_disorder(seed)._replace(
            bonds=self.disorder,
            mean=(self.mean_coupling or 0.0) if fraction is None else 1 - 2 * fraction,
            dilution=self.dilution,
            vacancies=self.vacancies,
        )
        return build_disordered_lattice(
            _build_pure_lattice(self.model_copy(update={"realization": 0})), disorder
        )


@lru_cache(maxsize=16)
def _build_pure_lattice(settings: LatticeSettings) -> Lattice:
    lattice = LatticeSettings.build_model(settings, None, 0)
    if lattice.site_count * lattice.degree // 2 > MAX_BONDS:
        raise InputError(
            f"L={settings.L}: a disordered lattice may have at most {MAX_BONDS:,} bonds"
        )
    return lattice


class SherringtonKirkpatrickSettings(_RandomModelSettings):
    L: Annotated[PositiveInt, Field(ge=2, le=MAX_COMPLETE_GRAPH_SITES)]
    coupling: Energy
    disorder: DistributionName
    mean_coupling: Magnitude

    def build_model(self, data: Input | None, seed: int) -> Realization:
        disorder = self._build_disorder(seed)._replace(bonds=self.disorder, mean=self.mean_coupling)
        return build_sherrington_kirkpatrick(self.L, self.coupling, disorder)


class OverlapSettings(AccumulatorSettings):
    chains: Annotated[PositiveInt, Field(ge=2)]
    every: PositiveInt
    any_model: bool

    def supports_model(self, model: Model) -> bool:
        return model.is_realization or (self.any_model and isinstance(model, IsingModel))

    def create_accumulator(
        self, model: Model, field: float, chain_count: int
    ) -> OverlapAccumulator:
        return OverlapAccumulator(model.site_count, min(self.chains, chain_count), self.every)
