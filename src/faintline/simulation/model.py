"""Every relation of the simulated sky, in one record."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, is_dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from faintline.core.display import short_repr
from faintline.core.errors import InputError, located, suggest
from faintline.core.ranges import require_ranges
from faintline.core.settings import names_in
from faintline.physics.cosmology import Cosmology
from faintline.physics.halo_star_formation import GalaxyRates
from faintline.physics.line_models import LineModel
from faintline.physics.lines import INTERLOPERS, LINES_GHZ
from faintline.physics.star_formation import StarFormationLaw
from faintline.physics.stellar_masses import StellarMasses
from faintline.records.catalogues import MassLimits
from faintline.records.cubes import Geometry
from faintline.simulation.dust import GalaxyDust
from faintline.simulation.lensing import Lensing, MagnificationTable
from faintline.simulation.lines import CI, CII, CO
from faintline.simulation.modelled_lines import DrawnLine, drawn_lines, has_own_rates, require_galaxies
from faintline.simulation.thinning import Thinning
from faintline.simulation.widths import LineWidths

SIDES_COSMOLOGY = Cosmology(h=0.6774, Omega_c=0.2589, Omega_b=0.0486, n_s=0.9667, A_s=2.1405e-9)
"""Planck 2015, with sigma_8 = 0.8159."""

_WINGS = 1.01  # room for 3000 km/s of a line's wing


@dataclass(frozen=True)
class Clustering:
    """Where a mock's galaxies lie, and how they move.

    enabled: without it, galaxies are placed at random and have no haloes.
    cell_arcmin [arcmin]: the width of the density field's cells. On smaller scales only satellites cluster.
    velocities: whether redshifts hold the haloes' linear flow and the satellites' orbits.
    """

    enabled: bool = True
    cell_arcmin: float = 1.0
    velocities: bool = True

    def __post_init__(self) -> None:
        require_ranges(self, cell_arcmin=(0.25, 30))


@dataclass(frozen=True)
class SkyModel:
    """The recipe of SIDES, by default with its published parameters and the Planck 2018 `cosmology`.

    `lines` holds a `LineModel` for any line, or for the ladder "CO", that is not to follow SIDES. `thinning`
    is set by `reduced_for`.

    z_range: the redshifts of the galaxies. A narrower range keeps the same haloes and stellar masses within
        it, and costs less.
    clustering: where the galaxies lie and how they move.
    masses: the stellar mass function, which is a double Schechter function at each of some redshifts.
    star_formation: which galaxies form stars, and how fast.
    lensing: the magnifications, which have a Gaussian core and a tail.
    dust: the spectra of the galaxies' dust.
    co: the CO lines.
    ci: the two [CI] lines.
    cii: the [CII] line, by De Looze et al. 2014 (DL14) or Lagache et al. 2018 (L18).
    bright: the mass limits that split the interlopers into those that a survey knows and those that it
        misses. By default they are those of COSMOS2015.
    widths: the widths of the lines. As in SIDES, they have none by default.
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
    lines: Mapping[str, LineModel] = field(default_factory=dict, hash=False)

    __repr__ = short_repr

    def __post_init__(self) -> None:
        require_ranges(self, z_range=(0, 15))
        if self.z_range[0] >= self.z_range[1]:
            raise InputError(f"z_range must ascend; it is {list(self.z_range)}")
        for drawn in self.drawn_lines.values():
            with located(f"lines.{drawn.line.owner}"):
                self._require_agreement(drawn)

    def _require_agreement(self, drawn: DrawnLine) -> None:
        model = drawn.line.model
        if drawn.name == "CII" and self.cii != CII():
            raise InputError("it takes the place of the sky's `cii`, so leave that at its defaults")
        if self.widths.fwhm_km_s and not model.widths:
            raise InputError("widths = false, but the sky's `widths` gives all its lines one")
        rates = model.rates
        if isinstance(rates, GalaxyRates) and (rates.masses, rates.law) != (self.masses, self.star_formation):
            raise InputError("its GalaxyRates are not this sky's; write star_formation = 'sides'")

    @cached_property
    def drawn_lines(self) -> dict[str, DrawnLine]:
        """Each transition that follows one of `lines`, by name."""
        return drawn_lines(self.lines)

    def check_lines(self, geometry: Geometry, *, own_galaxies: bool = False) -> None:
        """Refuse `lines` that cannot be drawn in the band of `geometry`.

        A user's `own_galaxies` are taken to fill the haloes that they should.
        """
        low, high = geometry.channel_edges
        for name, drawn in self.drawn_lines.items():
            near, far = (LINES_GHZ[name] / np.array([high.max(), low.min()]) - 1).clip(*self.z_range)
            if near < far and drawn.ratio:
                drawn.line.require_redshifts(z := np.linspace(near, far, 5))
                if not own_galaxies and self.clustering.enabled:
                    require_galaxies(drawn, self.cosmology, self.masses, z.tolist())

    def in_theory(self, line: str) -> dict[str, LineModel]:
        """The `lines` of a `Sky` whose `line` is this sky's, but for lensing. It is empty if none can be.

        That is so for SIDES's CO and [CI], which follow L_IR and each other.
        """
        if line in self.drawn_lines:
            owner = self.drawn_lines[line].line.owner
            model = self.lines[owner]
        else:
            owner, model = "CII", self.cii.relations[self.cii.model]
            if line != "CII" or names_in(*(setting for _, setting, _ in model.settings)):
                return {}
        try:
            rates = GalaxyRates(self.masses, self.star_formation) if has_own_rates(model) else model.rates
        except InputError:  # scatters that are too narrow for the integrals
            return {}
        return {
            owner: replace(model, star_formation=rates, widths=bool(self.widths.fwhm_km_s), correlation={})
        }

    def changed(self, values: Mapping[str, Any]) -> "SkyModel":
        """A copy with other `values` of some parameters, such as "co.log10_norm" or "lines.CII.scatter"."""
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
        # Thinning counts on the dwarfs' lines being as faint as their stars are few.
        thinning = Thinning(dex) if all(map(has_own_rates, self.lines.values())) else None
        return replace(self, z_range=(near, end if near < end < far else far), thinning=thinning)


def _changed(record: Any, values: Mapping[str, Any]) -> Any:
    if isinstance(record, Mapping):
        members = dict(record)
    elif is_dataclass(record) and not isinstance(record, type):
        members = {entry.name: getattr(record, entry.name) for entry in fields(record)}
    else:
        raise InputError("this is one parameter, not a group of them")
    if isinstance(record, LineModel):  # its relation's constants are keys of its own
        members |= {key: setting for key, setting, _ in record.settings}
    direct = {}
    nested: dict[str, dict[str, Any]] = {}
    for path, value in values.items():
        name, _, rest = path.partition(".")
        if name not in members:
            raise InputError(f"there is no parameter '{name}'; {suggest(name, members)}")
        if rest:
            nested.setdefault(name, {})[rest] = value
        else:
            direct[name] = tuple(value) if isinstance(value, list) else value
    for name, inner in nested.items():
        with located(name):
            direct[name] = _changed(direct.get(name, members[name]), inner)
    return members | direct if isinstance(record, Mapping) else replace(record, **direct)
