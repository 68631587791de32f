"""The `[analysis]` table of `faintline simulate`: cleaning, masks and spectra of the mock field."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from faintline.config.schema import Interval, Section
from faintline.core.errors import located
from faintline.core.progress import Report
from faintline.io.catalogues import write_catalogue
from faintline.io.tables import write_table
from faintline.pipeline import FieldAnalysis, Separation
from faintline.records.catalogues import CO_COLUMNS_GHZ
from faintline.records.cubes import Geometry
from faintline.simulation import MockSky
from faintline.van_cuyck.tables import tables

SPECTRA, SURVEY = "power_spectra.csv", "survey.fits"
FIGURES = ("continuum_power", "continuum_error", "co_by_mass", "masks", "masked_spectra", "masked_components")


class AnalysisSection(Section):
    """The keys are the fields of `Separation`."""

    lam: float = Separation.lam
    components: Annotated[int, Field(ge=1)] = Separation.components
    radii_sigma: Annotated[list[float], Field(min_length=1, max_length=8)] = list(Separation.radii_sigma)
    k_range: Interval = list(Separation.k_range)
    redshift_error: float = Separation.redshift_error
    widening: Annotated[float, Field(ge=0)] = Separation.widening

    def build(self) -> Separation:
        radii, k_range = tuple(sorted(set(self.radii_sigma))), (min(self.k_range), max(self.k_range))
        return Separation(self.lam, self.components, radii, k_range, self.redshift_error, self.widening)

    def files(self, *, plots: bool) -> list[str]:
        """The names of what `analyse` writes."""
        return [SPECTRA, SURVEY, *(f"{name}.{kind}" for name in FIGURES for kind in ("png", "pdf") if plots)]

    def check(self, geometry: Geometry, noisy: bool) -> float:
        """Refuse settings that do not suit the field. Returns the bytes that the analysis needs."""
        with located("analysis"):
            grid, _ = self.build().grid(geometry, noisy=noisy)
        # The cube, the same after cleaning, and two tables of the bins' transforms.
        return grid.size * (8.0 * geometry.frequencies.size + 4 * grid.counts.size)


def analyse(
    section: AnalysisSection,
    sky: MockSky,
    channels: Sequence[int],
    folder: Path,
    *,
    plots: bool,
    report: Report,
) -> dict[str, Any]:
    """Write the spectra, the masks' catalogue and the figures, and return the tables."""
    separation = section.build()
    with located("analysis"):
        analysis = separation.analyse(sky, channels, whole_band=plots, report=report)
    _write_spectra(folder / SPECTRA, analysis)
    write_catalogue(folder / SURVEY, separation.survey(sky))
    if plots:
        report("Plotting the analysis", None)
        _plot([folder / name for name in FIGURES], separation, sky, analysis)
    return tables(analysis) | {"redshift_error": section.redshift_error}


def _write_spectra(path: Path, analysis: FieldAnalysis) -> None:
    rows = []
    for result in analysis.channels:
        nu = analysis.geometry.frequencies[result.channel]
        for radius, powers in {
            0.0: result.intrinsic,
            **{r: m.power for r, m in result.masked.items()},
        }.items():
            for name, power in powers.items():
                rows += [(nu, radius, name, k, value) for k, value in zip(analysis.k, power, strict=True)]
    columns = dict(
        zip(("nu_GHz", "radius_sigma", "component", "k", "power"), zip(*rows, strict=True), strict=True)
    )
    notes = [
        "k in 1/arcmin, without 2 pi; power in Jy^2/sr, with the beam divided out. A radius of 0 is no mask.",
        "PCA and arPLS are the continuum that each leaves; cleaned is the whole cube after arPLS.",
    ]
    write_table(path, columns, notes, synthetic=True)


def _plot(stems: Sequence[Path], separation: Separation, sky: MockSky, analysis: FieldAnalysis) -> None:
    from faintline.van_cuyck import figures as plots

    channel, masses, bright = analysis.channels[0].channel, np.arange(7.3, 12.5, 0.3), sky.model.bright
    z = np.array([*CO_COLUMNS_GHZ.values()]) / sky.geometry.frequencies[channel] - 1
    at_line = np.append(bright.log10_M, np.nan)[np.searchsorted(bright.z_max, z)]
    limits = {column[1:]: limit for column, limit in zip(CO_COLUMNS_GHZ, at_line, strict=True)}
    plots.plot_band_power(stems[0], analysis, separation.band_range(sky.geometry))
    plots.plot_continuum_error(stems[1], analysis)
    plots.plot_co_by_mass(stems[2], analysis, masses, *separation.co_by_mass(sky, channel, masses), limits)
    plots.plot_masks(stems[3], analysis)
    plots.plot_masked_spectra(stems[4], analysis)
    plots.plot_masked_components(stems[5], analysis)
