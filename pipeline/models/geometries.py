"""The named lattices, defined by the bonds of one unit cell.

The cells of the triangular, honeycomb and kagome lattices are spanned by two vectors at 60°. The
honeycomb's sites are at 0 and (⅓, ⅓) of them, the kagome's at 0, (½, 0) and (0, ½).
"""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

from pipeline.models.lattice import Bond, Lattice, list_unit_offsets


class Geometry(NamedTuple):
    nearest: tuple[tuple[Bond, ...], ...]  #: by direction
    next_nearest: tuple[Bond, ...] = ()
    basis_size: int = 1

    @property
    def dimension_count(self) -> int:
        return len(self.nearest[0][0].offset)

    def build_lattice(
        self,
        name: str,
        shape: tuple[int, ...],
        couplings: Sequence[float],
        next_coupling: float = 0.0,
        periodic: bool = True,
    ) -> Lattice:
        """Take one coupling per direction. Bonds of zero coupling are omitted, unless all are."""
        groups = [*zip(self.nearest, couplings, strict=True), (self.next_nearest, next_coupling)]
        unit = next((coupling for _, coupling in groups if coupling), 0.0)
        bonds = [
            bond._replace(weight=coupling / unit)
            for group, coupling in groups
            if coupling
            for bond in group
        ]
        active_bonds = tuple(bonds or itertools.chain(*self.nearest))
        return Lattice(name, shape, active_bonds, unit, periodic, self.basis_size)


def build_geometry(
    nearest: Sequence[tuple[int, ...]], next_nearest: Sequence[tuple[int, ...]] = ()
) -> Geometry:
    """Build a geometry with one site per cell and one direction per offset."""
    return Geometry(tuple((Bond(offset),) for offset in nearest), tuple(map(Bond, next_nearest)))


_TRIANGULAR = (1, 0), (0, 1), (1, -1)
_FACE_DIAGONALS = (1, 1, 0), (1, -1, 0), (1, 0, 1), (1, 0, -1), (0, 1, 1), (0, 1, -1)

GEOMETRIES = {
    "chain": build_geometry(list_unit_offsets(1), [(2,)]),
    "square": build_geometry(list_unit_offsets(2), [(1, 1), (1, -1)]),
    "cubic": build_geometry(list_unit_offsets(3), _FACE_DIAGONALS),
    "triangular": build_geometry(_TRIANGULAR, [(1, 1), (2, -1), (1, -2)]),
    "honeycomb": Geometry(
        ((Bond((1, 0), 1, 0),), (Bond((0, 1), 1, 0),), (Bond((0, 0), 1, 0),)),
        tuple(Bond(offset, site, site) for site in range(2) for offset in _TRIANGULAR),
        basis_size=2,
    ),
    "kagome": Geometry(
        (
            (Bond((0, 0), 0, 1), Bond((1, 0), 1, 0)),
            (Bond((0, 0), 0, 2), Bond((0, 1), 2, 0)),
            (Bond((0, 0), 2, 1), Bond((1, -1), 1, 2)),
        ),
        (
            *(Bond((1, 0), 1, 2), Bond((0, 1), 2, 1)),
            *(Bond((0, -1), 0, 1), Bond((1, -1), 1, 0)),
            *(Bond((-1, 0), 0, 2), Bond((-1, 1), 2, 0)),
        ),
        basis_size=3,
    ),
}
