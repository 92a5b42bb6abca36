"""The base classes of models: everything that samplers, studies and exact methods may use."""

from abc import abstractmethod
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pipeline.core.arrays import Floats

if TYPE_CHECKING:
    from pipeline.models.lattice import Lattice

Spins = NDArray[np.int8]
#: The first site, the second site and the coupling of every bond.
Edges = tuple[NDArray[np.intp], NDArray[np.intp], Floats]
SNAPSHOT_SIDE = 128


class Excitation(NamedTuple):
    """The highest local excitation of an ordered state, which a short run may never sample."""

    energy: float
    lifetime: float = 2.0  #: in sweeps
    site_count: float = 1.0  #: number of flipped sites
    trapping_time: float = 0.0  #: sweeps for which single flips stay in one class of ground states


class Model:
    """Immutable, hashable data. The temperature and the uniform field are not part of a model."""

    #: Whether the couplings are one random sample, so that only disorder averages are comparable.
    is_realization: ClassVar[bool] = False

    @property
    @abstractmethod
    def site_count(self) -> int:
        """The number of sites, including clamped ones."""

    @property
    @abstractmethod
    def state_count(self) -> int:
        """The number of states of one site."""

    @property
    @abstractmethod
    def neighbour_count(self) -> int:
        """The number of entries in a neighbour table: at least two per bond."""

    @property
    def ferromagnetic(self) -> bool:
        """Whether the order parameter is known to be the magnetization."""
        return False

    def get_lattice(self) -> Lattice | None:
        """Return the underlying regular lattice, or None for a general graph."""
        return None

    def embed_spins(self, spins: Spins) -> Spins:
        """Return `spins[..., site]` on all sites of `get_lattice()`, with 0 at vacancies."""
        return spins

    def get_clamped_spins(self) -> Spins:
        """Return [site]: +1 or -1 where a site is clamped, 0 where it is free."""
        return np.zeros(self.site_count, np.int8)

    @abstractmethod
    def compute_energy(self, spins: Spins, field: float = 0.0) -> Floats:
        """Return the energy of spins[..., site] in the uniform `field`; the reference for tests."""

    @abstractmethod
    def is_frustrated_in(self, field: float) -> bool:
        """Return whether no state satisfies every bond, its own fields and the uniform `field`."""

    @abstractmethod
    def estimate_excitation(self, temperature: float, field: float) -> Excitation:
        """Return the excitation that bounds a frozen run's error at `temperature` and `field`."""

    @abstractmethod
    def estimate_relaxation_time(self, temperature: float, field: float) -> float:
        """Return a rough τ of single flips at `temperature` and `field`, for planning only."""

    @abstractmethod
    def get_snapshot(self, spins: Spins) -> NDArray[np.int8]:
        """Return spins[site] as an image, cropped to `SNAPSHOT_SIDE` pixels a side."""


class IsingModel(Model):
    """Spins of ±1 with E = offset - Σ_bonds J s s' - Σ (fields + h) s."""

    fields: Floats | float = 0.0  #: broadcasts to [site]
    offset: float = 0.0

    @property
    def state_count(self) -> int:
        return 2

    @abstractmethod
    def edges(self) -> Edges:
        """Return the bonds. A pair may occur more than once; its couplings then add up."""

    @abstractmethod
    def order_patterns(self) -> NDArray[Any]:
        """Return [component, site]. The order parameter is |patterns @ spins| / site_count."""

    @abstractmethod
    def build_ordered_states(self, max_count: int) -> Spins:
        """Return up to `max_count` initial states, [state, site]; none if there is no order."""
