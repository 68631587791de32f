"""What `measure` returns. The bandpowers carry the recipe, so a prior made by it can fit them."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from astropy.table import Table

from faintline.calibration.conditions import Conditions
from faintline.core.display import Shown, described
from faintline.core.errors import InputError, suggest
from faintline.pipeline import ChannelResult, CubeSpectra, Recipe, Spectra3D
from faintline.pipeline.cubes import noise_level
from faintline.plots.cube_tables import measurement_tables
from faintline.records.measurements import Bandpowers
from faintline.spectra import ELL_PER_K

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False)
class CubeMeasurement(Shown):
    """What `measure` returns. Angular powers are in Jy^2/sr, and their k in 1/arcmin, without 2 pi.

    recipe: the one that was followed, with the cleaning and the noise's removal that the data decided.
    angular, power_3d: the angular and the 3D spectra, or None for those that the recipe lacks.
    splits, injections: how many cubes were crossed, and how many mock skies gave the angular transfer.
    footprint: the share of the maps that the data fill.
    conditions: a function that finds the data's noise, depth and flags, for `calibrate`.
    unit: what the cubes were converted to Jy/sr from.
    """

    recipe: Recipe
    angular: CubeSpectra | None
    power_3d: Spectra3D | None
    splits: int
    injections: int
    footprint: float
    conditions: Callable[[], Conditions]
    unit: str = "Jy/sr"

    def __repr__(self) -> str:
        shown: dict[str, Any] = {"power_3d": self.power_3d} if self.power_3d else {}
        if self.angular:
            shown |= {"channels": len(self.angular.channels), "bins": self._edges.size - 1}
        return described(self, line=self.recipe.line, **shown)

    @property
    def spectra(self) -> CubeSpectra:
        """Each channel's cleaned map, mask and transfer, and why any channel was left out."""
        if self.angular is None:
            raise InputError("there are no angular spectra, since the recipe names no channels for them")
        return self.angular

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
        """What was done, each channel's mean power and the 3D spectra, as in summary.json."""
        measured = self.power_3d.multipoles if self.power_3d else self.spectra.bandpowers
        summary = {
            "kind": "cube",
            "synthetic": measured.synthetic,
            "line": self.recipe.line,
            "power_of": self._power_of(),
            "area_deg2": self.recipe.geometry.area_deg2 * self.footprint,
            "corrections": self._corrections(),
        }
        if self.angular:
            summary |= self._angular_summary()
        if self.power_3d:
            summary["power_3d"] = self.power_3d.summary | {"corrections": self._corrections_3d(self.power_3d)}
        return summary

    def _angular_summary(self) -> dict[str, Any]:
        geometry, spectra, edges = self.recipe.geometry, self.spectra, self._edges
        return {
            "stack_Jy_sr": spectra.stack and spectra.stack._asdict(),
            "k_edges": edges.tolist(),
            "k_averaged": [edges[0], edges[np.count_nonzero(self._bin_weights(spectra.channels[-1]))]],
            "channels": [self._mean(result) for result in spectra.channels],
            "skipped": [
                {"nu_GHz": geometry.frequencies[c], "reason": why} for c, why in spectra.skipped.items()
            ],
        }

    @property
    def figures(self) -> list[str]:
        """The names that `plot` takes."""
        names = ["spectra", "maps"] if self.angular else []
        if boxed := self.power_3d:
            optional = {"transfer_3d": boxed.injections, "null_tests": boxed.nulls, "stack": boxed.stack}
            names += ["power_3d", "cylindrical", *(name for name, held in optional.items() if held)]
        return names

    def plot(self, figure: str | None = None) -> "Figure":
        """The `figure` of this name, by default the first of `figures`.

        "spectra" and "maps" show up to four channels. In 3D there are "power_3d", "cylindrical",
        "transfer_3d", "null_tests" and "stack".
        """
        from faintline.plots.measurement import plot_maps, plot_spectra
        from faintline.plots.spectra_3d import FIGURES

        if (figure := figure or self.figures[0]) not in self.figures:
            raise InputError(f"there is no figure '{figure}'; {suggest(figure, self.figures)}")
        if self.power_3d and figure in FIGURES:
            return FIGURES[figure](self.power_3d)
        if figure == "spectra":
            return plot_spectra(self.spectra, self.recipe.geometry, self._power_of())
        return plot_maps(self.spectra, self.recipe.geometry)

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
        done = {
            "unit": f"converted from {self.unit} to Jy/sr" if self.unit != "Jy/sr" else "read as Jy/sr",
            "continuum": f"{cleaning}{flagged}",
            "interlopers": f"masked to {masking.radius_sigma:g} beam sigmas" if masking else "not masked",
            "bright_sources": f"masked above {limit:g} mJy" if limit else "not masked",
        }
        if not self.angular:
            return done
        return done | {
            "noise_bias": noise[str(recipe.estimator.noise)],
            "beam": "divided out",
            "pixel_window": "not divided out",
            "transfer": injected if self.injections else "none",
        }

    def _corrections_3d(self, boxed: Spectra3D) -> dict[str, str]:
        """What was done to the 3D spectra alone."""
        noise = {
            "splits": f"none, from crossing {self.splits} splits",
            "white": "the cube's own spectrum is not measured, since that takes splits or a jackknife",
            "none": "left in",
        }
        return {
            "noise_bias": noise[str(self.recipe.estimator.noise)],
            "beam_pixels_and_channels": "divided out",
            "transfer": f"divided out, from {boxed.injections} mocks" if boxed.injections else "none",
        }
