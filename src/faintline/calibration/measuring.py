"""A cube measured by a recipe. The bandpowers carry the recipe, so a prior made by it can fit them."""

import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from astropy.table import Table
from numpy.typing import ArrayLike

from faintline.calibration.conditions import Conditions
from faintline.cleaning import Interlopers
from faintline.core.arrays import Flags
from faintline.core.display import Shown, described
from faintline.core.errors import InputError, located, require_type, suggest
from faintline.core.files import FilePath
from faintline.core.memory import require_memory
from faintline.core.progress import Report, silent
from faintline.core.work import thread_count
from faintline.pipeline import ChannelResult, CubeSpectra, Injection, Recipe, measure_cube
from faintline.pipeline.catalogues import interlopers_of
from faintline.pipeline.cubes import noise_level
from faintline.pipeline.observations import AnyCube, Observation
from faintline.pipeline.steps import Steps
from faintline.plots.cube_tables import measurement_tables
from faintline.records.depths import Depth
from faintline.records.measurements import Bandpowers
from faintline.spectra import ELL_PER_K

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_PLANES_PER_THREAD = 60  # the tables of one channel's estimator


def measure(
    data: AnyCube | Sequence[AnyCube],
    recipe: Recipe,
    catalogue: Table | FilePath | None = None,
    *,
    jackknife: AnyCube | None = None,
    weights: ArrayLike | None = None,
    injection: Injection | None = Injection(),  # noqa: B008 (it is frozen)
    reading: Mapping[str, Any] | None = None,
    report: Report = silent,
) -> "CubeMeasurement":
    """Clean and mask a cube, and measure its channels' angular spectra, as `faintline measure` does.

    data: a `Cube` in Jy/sr, or a list of splits: cubes of one sky with like but independent noise.
    recipe: what is done to it.
    catalogue: a table, or a file's path, with ra and dec (degrees), redshift and Mstar (Msun).
    jackknife: a `Cube` of noise alone, at the level of the data's.
    weights: a (y, x) image or a cube of depths, such as inverse variances. NaN is no weight.
    injection: the mock signal that corrects for the cleaning. Give None to fit with a prior, which does that.
    reading: for a catalogue's file, its `columns`, `units`, `rows` and `hdu`, as in a config.
    report: is called with a message and the share that is done.
    """
    require_type(Recipe, "recipe", recipe)
    geometry = recipe.geometry
    if (catalogue is None) != (recipe.masking is None):
        raise InputError("give a catalogue to mask, or else none and a recipe with masking=None")
    if injection:
        if injection.line not in (Injection.line, recipe.line):
            raise InputError(f"the injection is of {injection.line}, but the recipe measures {recipe.line}")
        injection = replace(injection, line=recipe.line)
    observed = Observation.of(data, jackknife, recipe)
    planes = 2 * len(observed.splits) * (len(recipe.channels) + 2 * len(recipe.crosses))
    planes += geometry.frequencies.size // 2  # the flags
    planes += _PLANES_PER_THREAD * min(thread_count(recipe.cleaning.threads), len(recipe.channels))
    if injection:
        planes += geometry.frequencies.size
    size = 4.0 * planes * geometry.shape[0] * geometry.shape[1]
    require_memory(size, "this measurement", "use fewer channels or a smaller map")
    with located("cleaning"):
        pixels = None if weights is None else Depth.of(weights, geometry.cube_shape, []).pixels
        cleaning = recipe.cleaning.chosen_for(observed.splits[0], geometry.frequencies, pixels)
    recipe = replace(recipe, cleaning=cleaning, estimator=replace(recipe.estimator, noise=observed.noise))
    masks, covered = {}, None
    if recipe.masking and catalogue is not None:
        report("Reading the catalogue", None)
        with located("mask"):
            sources = interlopers_of(catalogue, geometry, recipe.masking, reading or {})
        covered = _coverage(sources)
        masks = recipe.masks(sources, periodic=observed.periodic, covered=covered)._asdict()
    spectra = measure_cube(
        observed.splits,
        geometry,
        recipe.channels,
        recipe.grid,
        cleaning,
        weights=weights,
        **masks,
        effects=recipe.effects,
        fit_noise=observed.noise == "white",
        injection=injection,
        crosses=recipe.crosses,
        synthetic=observed.synthetic,
        report=report,
    )
    for channel, reason in spectra.skipped.items():
        warnings.warn(f"{geometry.frequencies[channel]:g} GHz is left out: {reason}", stacklevel=2)
    injections = injection.skies(geometry) if injection and cleaning.method != "none" else 0
    used = [*recipe.channels, *(channel for pair in recipe.crosses for channel in pair)]

    def conditions() -> Conditions:
        steps = Steps(geometry, used, recipe.grid, cleaning, lambda _: 1.0).weighted(weights)
        return Conditions.of(observed, steps, covered, spectra)

    return CubeMeasurement(recipe, spectra, len(observed.splits), injections, cache(conditions))


def _coverage(sources: Interlopers) -> Flags | None:
    """The pixels that a catalogue covers, or None if it covers all, as a mock survey does."""
    if (covered := sources.coverage()).all():
        return None
    share = 1 - covered.mean()
    warnings.warn(f"the catalogue leaves {share:.0%} of the map uncovered; that part is masked", stacklevel=3)
    return covered


@dataclass(frozen=True, eq=False)
class CubeMeasurement(Shown):
    """What `measure` returns. Powers are in Jy^2/sr, and k is in 1/arcmin, without 2 pi.

    recipe: the one that was followed, with the cleaning and the noise's removal that the data decided.
    spectra: each channel's cleaned map, mask and transfer, and why any channel was left out.
    splits, injections: how many cubes were crossed, and how many mock skies gave the transfer.
    conditions: a function that finds the data's noise, depth and flags, for `calibrate`.
    unit: what the cubes were converted to Jy/sr from.
    """

    recipe: Recipe
    spectra: CubeSpectra
    splits: int
    injections: int
    conditions: Callable[[], Conditions]
    unit: str = "Jy/sr"

    def __repr__(self) -> str:
        return described(
            self, line=self.recipe.line, channels=len(self.spectra.channels), bins=self._edges.size - 1
        )

    @cached_property
    def bandpowers(self) -> Bandpowers:
        """Every spectrum, with windows, a covariance and the recipe."""
        noise = {each.channel: noise_level(each.image, each.mask) for each in self.spectra.channels}
        stored = self.recipe.stored(
            noise, corrected=self.injections > 0, footprint=self.spectra.footprint, stack=self.spectra.stack
        )
        return replace(self.spectra.bandpowers, metadata=stored.metadata())

    @property
    def table(self) -> Table:
        """The auto-spectra, with a row for each bin, as in spectra.csv."""
        results, edges = self.spectra.channels, self._edges
        data = self.spectra.bandpowers
        data = data.select(data.field1 == data.field2)
        nu = self.recipe.geometry.frequencies[[result.channel for result in results]]
        columns = {
            "field": data.field1,
            "nu_GHz": np.repeat(nu, edges.size - 1),
            "k_min": np.tile(edges[:-1], len(results)),
            "k_max": np.tile(edges[1:], len(results)),
            "k": data.ell / ELL_PER_K,
            "power": data.value,
            "sigma": np.sqrt(data.variance),
            "uncorrected": np.concatenate([result.raw.value for result in results]),
            "transfer": np.concatenate([result.transfer for result in results]),
        }
        return Table(columns)

    @cached_property
    def summary(self) -> dict[str, Any]:
        """What was done, and each channel's mean power, as in summary.json."""
        geometry, spectra, edges = self.recipe.geometry, self.spectra, self._edges
        return {
            "kind": "cube",
            "synthetic": spectra.bandpowers.synthetic,
            "line": self.recipe.line,
            "power_of": self._power_of(),
            "area_deg2": geometry.area_deg2 * spectra.footprint,
            "stack_Jy_sr": spectra.stack and spectra.stack._asdict(),
            "corrections": self._corrections(),
            "k_edges": edges.tolist(),
            "k_averaged": [edges[0], edges[np.count_nonzero(self._bin_weights(spectra.channels[-1]))]],
            "channels": [self._mean(result) for result in spectra.channels],
            "skipped": [
                {"nu_GHz": geometry.frequencies[c], "reason": why} for c, why in spectra.skipped.items()
            ],
        }

    def plot(self, figure: str = "spectra") -> "Figure":
        """The `figure` of up to four channels' "spectra", or of their cleaned "maps"."""
        from faintline.plots.measurement import plot_maps, plot_spectra

        if figure == "spectra":
            return plot_spectra(self.spectra, self.recipe.geometry, self._power_of())
        if figure == "maps":
            return plot_maps(self.spectra, self.recipe.geometry)
        raise InputError(f"there is no figure '{figure}'; {suggest(figure, ('spectra', 'maps'))}")

    def _shown(self) -> Iterable[Any]:
        return measurement_tables(self.summary)

    @property
    def _edges(self) -> Any:
        return self.recipe.grid.k_edges

    def _bin_weights(self, result: ChannelResult) -> Any:
        """Weights from the mode counts, not from the errors, keep a mean linear in the data."""
        grid, k = self.recipe.grid, result.raw.ell / ELL_PER_K
        modes = grid.counts[grid.reported] * (k <= max(k[0], k[-1] / 2))
        return modes / modes.sum()

    def _mean(self, result: ChannelResult) -> dict[str, Any]:
        geometry, weights = self.recipe.geometry, self._bin_weights(result)
        return {
            "field": str(result.raw.field1[0]),
            "nu_GHz": geometry.frequencies[result.channel],
            "redshift": self.recipe.redshift(result.channel),
            "beam_fwhm_arcsec": geometry.beam_fwhm_arcsec[result.channel],
            "masked_fraction": result.masked_fraction,
            "transfer": weights @ result.transfer,
            "power_Jy2_sr": weights @ result.value,
            "sigma_Jy2_sr": np.sqrt(weights @ result.covariance @ weights),
        }

    def _power_of(self) -> str:
        """What the power is that of. It is never the line's alone, and can be nearly all interlopers."""
        recipe = self.recipe
        cleaned = recipe.cleaning.method != "none"
        parts = [
            "the interlopers that the mask misses" if recipe.masking else "all the interlopers",
            "residual continuum" if cleaned else "all the continuum",
        ]
        if recipe.estimator.noise == "none":
            parts.append("any noise")
        listed = f"{', '.join(parts[:-1])} and {parts[-1]}"
        return f"everything left in the map, not {recipe.line} alone: it includes {listed}"

    def _corrections(self) -> dict[str, str]:
        """What was done to the spectra, in words."""
        recipe, masking, cleaning = self.recipe, self.recipe.masking, self.recipe.cleaning
        flagged = ", with the interlopers flagged" if masking and cleaning.bridges_gaps else ""
        noise = {
            "splits": f"none, from crossing {self.splits} splits",
            "white": "white, measured beyond the beam and subtracted",
            "none": "left in",
        }
        limit = cleaning.masked_from_mJy
        injected = f"divided out, from {self.injections} mock {recipe.line} skies"
        return {
            "unit": f"read as {self.unit}",
            "continuum": f"{cleaning}{flagged}",
            "interlopers": f"masked to {masking.radius_sigma:g} beam sigmas" if masking else "not masked",
            "bright_sources": f"masked above {limit:g} mJy" if limit else "not masked",
            "noise_bias": noise[str(recipe.estimator.noise)],
            "beam": "divided out",
            "pixel_window": "not divided out",
            "transfer": injected if self.injections else "none",
        }
