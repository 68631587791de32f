"""Drawing galaxies' luminosities from line models, and refusing the models that cannot be drawn."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr

from faintline.core.arrays import Array, Flags, Values
from faintline.core.errors import InputError, located, require_type, suggest
from faintline.core.settings import value_of
from faintline.io.datasets import STAR_FORMATION_TABLES
from faintline.physics import accretion
from faintline.physics.cosmology import Cosmology
from faintline.physics.halo_star_formation import GalaxyRates
from faintline.physics.line_light import ModelledLine, joint_moment
from faintline.physics.line_models import LineModel
from faintline.physics.line_relations import LN10
from faintline.physics.lines import CO_LADDER, CO_RUNGS, MOCK_LINES
from faintline.physics.stellar_masses import HALO_CENTRES, StellarMasses, host_abundance, match_haloes

_MOST_MISSING = 0.05  # of a line's mean intensity


@dataclass(frozen=True, eq=False)
class DrawnLine:
    """The transition `name` of a mock sky, which is `ratio` times as luminous as `line`."""

    name: str
    line: ModelledLine
    ratio: float = 1.0

    @property
    def needs_haloes(self) -> bool:
        model = self.line.model
        is_limited = model.log10_M_min or model.log10_M_max or model.subhaloes is False
        return bool(is_limited) or not has_own_rates(model)

    @property
    def values(self) -> Values:
        """The defaults of a user's own function, or else those of the star formation that has any."""
        defaults = self.line.function.defaults if self.line.function else accretion.DEFAULTS
        return {name: np.array([value]) for name, value in defaults.items()}


def has_own_rates(model: LineModel) -> bool:
    """Whether its relation is applied to the star-formation rates that the mock galaxies have."""
    return model.rates == "sides" or isinstance(model.rates, GalaxyRates)


def drawn_lines(models: Mapping[str, LineModel]) -> dict[str, DrawnLine]:
    """Each transition that has a model, by name. As in theory, a rung's own model replaces the ladder's."""
    drawn: dict[str, DrawnLine] = {}
    for owner in sorted(models, key=lambda owner: owner != "CO"):
        with located(f"lines.{owner}"):
            _refuse_what_mocks_lack(owner, models)
            lines = ModelledLine.all_of(owner, models[owner], STAR_FORMATION_TABLES)
            for line in lines:
                _require_numbers(line)
        lines[0].require_ranges({})
        if owner == "CO" and len(lines) == 1:
            drawn |= {
                rung: DrawnLine(rung, lines[0], r) for rung, r in zip(CO_RUNGS, CO_LADDER, strict=False)
            }
        elif owner == "CO":
            # Theory has no rungs beyond those that the relation describes.
            drawn |= {rung: DrawnLine(rung, lines[0], 0.0) for rung in CO_RUNGS if rung in MOCK_LINES}
        drawn |= {line.name: DrawnLine(line.name, line) for line in lines}
    scatter_mixing(models)
    return drawn


def _refuse_what_mocks_lack(owner: str, models: Mapping[str, LineModel]) -> None:
    model, known = models[owner], [*MOCK_LINES, "CO"]
    require_type(LineModel, "a mock sky's line", model)
    if owner not in known:
        raise InputError(f"mock skies do not hold this line; {suggest(owner, known)}")
    if not model.has_haloes:
        raise InputError(f"the relation {model.title} has no haloes, so no galaxies can be drawn from it")
    if model.nu_GHz is not None:
        raise InputError("nu_GHz: the lines of mock skies have their measured frequencies")
    if model.sigma_fog_Mpc:
        raise InputError("sigma_fog_Mpc: mock galaxies have velocities of their own")
    if others := model.correlation.keys() - (models.keys() - {owner}):
        raise InputError(f"correlation: {min(others)} is not another of this sky's `lines`")


def _require_numbers(line: ModelledLine) -> None:
    for key, setting, _ in line.model.settings:
        if isinstance(setting, str):
            raise InputError(
                f"{key} = '{setting}': a mock sky needs a number. "
                f"A calibration can draw it, as lines.{line.owner}.{key} in its draws"
            )
    for name, default in line.function.defaults.items() if line.function else ():
        if default is None:
            raise InputError(f"a mock sky needs a default for the function's argument '{name}'")


def scatter_mixing(models: Mapping[str, LineModel]) -> Array:
    """The triangular matrix that gives independent deviates the correlations of these lines' scatters."""
    matrix = np.eye(len(models))
    for row, (name, model) in enumerate(models.items()):
        for column, (other, theirs) in enumerate(models.items()):
            if row > column:
                matrix[row, column] = model.correlation.get(other) or theirs.correlation.get(name, 0.0)
    try:
        return np.linalg.cholesky(matrix + 1e-12 * np.eye(len(models))).astype(float)
    except np.linalg.LinAlgError:
        raise InputError("lines: no galaxies can have all of these correlations at once") from None


def draw_luminosity(
    line: ModelledLine,
    cosmology: Cosmology,
    galaxies: Mapping[str, Array],
    values: Values,
    deviate: Array,
    normal: Callable[[str], Array],
) -> Array:
    """Each galaxy's L in Lsun, which is 0 at redshifts where the relation does not hold.

    `deviate` is the unit Gaussian of the line's own scatter. `normal(name)` gives those that lines share.
    """
    model = line.model
    z = galaxies["redshift"].clip(*line.z_range)
    shining = z == galaxies["redshift"]
    mass = galaxies.get("Mhalo", np.ones(1))
    if has_own_rates(model):
        luminosity = line.of_sfr(galaxies["SFR"], z, values)
    elif line.rates:
        width = LN10 * value_of(line.sfr_scatter, values)
        mean = _mean_rate(line, cosmology, mass, galaxies["Mhost"], z, values)
        rate = mean * np.exp(width * normal("halo SFR") - width**2 / 2)
        luminosity = line.of_sfr(rate, z, values)
    else:
        luminosity = line.of_mass(mass, z, values)
    if DrawnLine(line.name, line).needs_haloes:
        shining &= _within_limits(line, galaxies["Mhost"] if line.accretion else mass)
        shining &= line.has_subhaloes | (mass >= galaxies["Mhost"])
    if (duty := line.duty(mass, z, values)) is not None:
        shining &= ndtr(normal("duty")) < duty
    width = LN10 * line.scatter(z, values)
    return np.where(shining, luminosity * np.exp(width * deviate - line.keeps_mean * width**2 / 2), 0.0)


def _mean_rate(
    line: ModelledLine, cosmology: Cosmology, mass: Array, host: Array, z: Array, values: Values
) -> Array:
    if callable(line.rates):
        return line.rates(mass, z)
    assert line.accretion
    family = line.accretion.in_haloes(cosmology, host, z)(values)
    ln_ratio = np.log(mass / host / (1 - family.f_sub))
    # The model has no subhalo that outweighs its central.
    return family.central * np.where(mass < host, np.exp(family.dimming(ln_ratio)) * (ln_ratio < 0), 1.0)


def _within_limits(line: ModelledLine, mass: Array) -> Flags:
    low, high = (10 ** value_of(limit, {}) for limit in line.mass_limits)
    return (mass >= low) & (mass <= high)


def require_galaxies(
    drawn: DrawnLine, cosmology: Cosmology, masses: StellarMasses, z: Sequence[float]
) -> None:
    """Refuse a line of haloes if, at some `z`, much of it is from those too light to hold a mock galaxy."""
    line = drawn.line
    for redshift in () if has_own_rates(line.model) else z:
        matching = match_haloes(cosmology, masses, redshift)
        median = np.interp(np.log10(HALO_CENTRES), matching.log10_M_halo, matching.median, left=-np.inf)
        is_empty = ndtr((masses.log10_M_min - median) / max(masses.scatter, 1e-3))
        found = line.in_haloes(cosmology, HALO_CENTRES[:, None], np.full((1, 1, 1), redshift))(drawn.values)
        light = np.abs(joint_moment([found], drawn.values)).ravel()
        light = light * host_abundance(cosmology, redshift) * _within_limits(line, HALO_CENTRES)
        if light @ is_empty > _MOST_MISSING * light.sum():
            raise InputError(
                f"lines.{line.owner}: at z = {redshift:.3g}, {light @ is_empty / light.sum():.0%} of "
                f"{drawn.name} is from haloes too light to hold a mock galaxy; lower the sky's "
                "masses.log10_M_min, raise the line's log10_M_min, or narrow the sky's z_range"
            )
