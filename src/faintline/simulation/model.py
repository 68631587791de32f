"""Every relation of the simulated sky, in one record."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, is_dataclass, replace
from typing import Any, TypeVar

from faintline.core.display import short_repr
from faintline.core.errors import InputError, located, suggest
from faintline.core.ranges import require_ranges
from faintline.physics.cosmology import Cosmology
from faintline.physics.lines import INTERLOPERS, LINES_GHZ
from faintline.physics.star_formation import StarFormationLaw
from faintline.physics.stellar_masses import StellarMasses
from faintline.records.catalogues import MassLimits
from faintline.records.cubes import Geometry
from faintline.simulation.dust import GalaxyDust
from faintline.simulation.lensing import Lensing, MagnificationTable
from faintline.simulation.lines import CI, CII, CO
from faintline.simulation.thinning import Thinning
from faintline.simulation.widths import LineWidths

SIDES_COSMOLOGY = Cosmology(h=0.6774, Omega_c=0.2589, Omega_b=0.0486, n_s=0.9667, A_s=2.1405e-9)
"""Planck 2015, with sigma_8 = 0.8159."""

_WINGS = 1.01  # room for 3000 km/s of a line's wing

_Record = TypeVar("_Record")


@dataclass(frozen=True)
class Clustering:
    """Without `enabled`, galaxies are placed at random and have no haloes.

    `cell_arcmin` is the width of the density field's cells; on smaller scales only satellites cluster.
    """

    enabled: bool = True
    cell_arcmin: float = 1.0

    def __post_init__(self) -> None:
        require_ranges(self, cell_arcmin=(0.25, 30))


@dataclass(frozen=True)
class SkyModel:
    """The recipe of SIDES, by default with its published parameters and the Planck 2018 `cosmology`.

    A narrower `z_range` keeps the same haloes and stellar masses within it, and costs less.
    `clustering`, `masses`, `star_formation`, `lensing`, `dust`, `co`, `ci` and `cii` each hold one relation.
    `bright` splits the interlopers into those that a survey knows and those that it misses.
    `widths` spreads the lines over channels; by default they have no width.
    `thinning` is set by `reduced_for`.
    """

    cosmology: Cosmology = field(default_factory=Cosmology)
    z_range: tuple[float, float] = (0.0, 10.0)
    clustering: Clustering = field(default_factory=Clustering)
    masses: StellarMasses = field(default_factory=StellarMasses)
    star_formation: StarFormationLaw = field(default_factory=StarFormationLaw)
    lensing: Lensing | MagnificationTable = field(default_factory=Lensing)
    dust: GalaxyDust = field(default_factory=GalaxyDust)
    co: CO = field(default_factory=CO)
    ci: CI = field(default_factory=CI)
    cii: CII = field(default_factory=CII)
    bright: MassLimits = field(default_factory=MassLimits)
    widths: LineWidths = field(default_factory=LineWidths)
    thinning: Thinning | None = None

    __repr__ = short_repr

    def __post_init__(self) -> None:
        require_ranges(self, z_range=(0, 15))
        if self.z_range[0] >= self.z_range[1]:
            raise InputError(f"z_range must ascend; it is {list(self.z_range)}")

    def changed(self, values: Mapping[str, Any]) -> "SkyModel":
        """A copy with other `values` of some parameters, named as in `{"co.log10_norm": 0.84}`."""
        return _changed(self, values)

    def reduced_for(self, geometry: Geometry, channels: Sequence[int], dex: float = 2.0) -> "SkyModel":
        """A copy that is quicker to draw, for measuring the `channels` of these indices in `geometry`.

        The cone ends where neither [CII] reaches those channels nor another line any channel. Of the galaxies
        more than `dex` below the `bright` limits, a few stand for all: the catalogue's `weight` says for how
        many, and is included in `mu` and the fluxes. Maps keep their means and clustering, but counts do not.
        """
        if not len(channels):
            raise InputError("a sky must be reduced for one or more channels")
        low = geometry.channel_edges[0]
        highest = max(line.nu_GHz for line in INTERLOPERS.values())
        end = _WINGS * float(max(LINES_GHZ["CII"] / low[list(channels)].min(), highest / low.min())) - 1
        near, far = self.z_range
        return replace(self, z_range=(near, end if near < end < far else far), thinning=Thinning(dex))


def _changed(record: _Record, values: Mapping[str, Any]) -> _Record:
    if not is_dataclass(record) or isinstance(record, type):
        raise InputError("this is one parameter, not a group of them")
    known = [entry.name for entry in fields(record)]
    direct = {}
    nested: dict[str, dict[str, Any]] = {}
    for path, value in values.items():
        name, _, rest = path.partition(".")
        if name not in known:
            raise InputError(f"there is no parameter '{name}'; {suggest(name, known)}")
        if rest:
            nested.setdefault(name, {})[rest] = value
        else:
            direct[name] = tuple(value) if isinstance(value, list) else value
    for name, inner in nested.items():
        with located(name):
            direct[name] = _changed(direct.get(name, getattr(record, name)), inner)
    return replace(record, **direct)
