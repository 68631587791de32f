"""What a measurement of HEALPix maps gives: spectra, their table and figures, and their likelihood."""

import warnings
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from astropy.table import Table

from faintline.cleaning.combinations import clean_spectra, rows_of
from faintline.core.arrays import Array
from faintline.core.display import Shown, described
from faintline.core.errors import InputError, located
from faintline.core.progress import Report
from faintline.likelihoods import BandpowerLikelihood
from faintline.physics.units import SKY_DEG2
from faintline.pipeline.sky_spectra import measure_joined
from faintline.pipeline.sphere_joining import JoinedSky
from faintline.pipeline.sphere_settings import CleanedMap, Pairing, SphereSettings
from faintline.records.healpix import SkyMap
from faintline.records.measurements import Bandpowers

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class MapSpectra(Shown):
    """The spectra that `measure_maps` found, as C_ell with intensities in Jy/sr.

    `bandpowers` are those to fit, `all_spectra` has every pair of fields, and `cleaned` has each cleaned
    map's spectra with the catalogues. `summary` has the bins, the corrections made, each field's area and
    conversion to Jy/sr, and the coefficients of cleaned maps. `n_simulations` is None for analytic errors.
    """

    def __init__(
        self,
        sky: JoinedSky,
        settings: SphereSettings,
        cleaned: Mapping[str, CleanedMap],
        seed: int,
        report: Report,
    ) -> None:
        """Measure a joined `sky`. `settings`, `cleaned`, `seed` and `report` are those of `measure_maps`."""
        self._sky = sky
        self._targets = {name: each.target for name, each in cleaned.items()}
        self._pairing = Pairing(sky.maps, sky.tracers, settings.pairs)
        self.n_simulations = settings.n_simulations
        pairs = self._pairing.pairs()
        self._estimator, spectra, factors = measure_joined(sky, pairs, settings, seed, report)
        self.all_spectra = spectra
        self.bandpowers = spectra.select(np.concatenate([rows_of(spectra, *pair) for pair in pairs]))
        self.cleaned: dict[str, Bandpowers] = {}
        terms = {}
        for name, each in cleaned.items():
            with located(f"cleaned.{name}"):
                self.cleaned[name], kappa = clean_spectra(
                    spectra, each.target, each.remove, [*sky.tracers], name, self._estimator.beams()
                )
            terms[name] = {each.target: 1.0} | dict(zip(each.remove, (-kappa).tolist(), strict=True))
        self.summary: dict[str, Any] = {
            "synthetic": sky.synthetic,
            "seed": seed,
            "nside": self._estimator.nside,
            "frame": sky.frame,
            "ell_edges": self._estimator.bins.ell_edges.tolist(),
            "ell_max": self._estimator.bins.ell_max,
            "corrections": self._corrections(),
            "fields": self._fields(factors),
            "pairs": [" x ".join(pair) for pair in pairs],
            "cleaned": terms,
        }
        self._warn_of_a_poor_fit()

    def likelihood(self, **options: Any) -> BandpowerLikelihood:
        """That of `bandpowers`, allowing for `n_simulations`. `options` are `BandpowerLikelihood`'s."""
        if cause := self._pairing.why_no_fit():
            raise InputError(cause)
        return BandpowerLikelihood(self.bandpowers, n_simulations=self.n_simulations, **options)

    @property
    def table(self) -> Table:
        """Every value and its error, those of cleaned maps included. Bins run from ell_min to ell_max."""
        parts = [self.all_spectra, *self.cleaned.values()]

        def joined(name: str) -> Array:
            return np.concatenate([getattr(part, name) for part in parts])

        edges, rows = self._estimator.bins.ell_edges, joined("value").size
        columns = {name: joined(name) for name in ("field1", "field2")}
        columns |= {"ell_min": np.resize(edges[:-1], rows), "ell_max": np.resize(edges[1:] - 1, rows)}
        return Table(columns | {"value": joined("value"), "sigma": np.sqrt(joined("variance"))})

    def plot(self) -> "Figure":
        """The spectra to fit, with those of cleaned maps beside their targets'."""
        from faintline.plots.sky_maps import plot_bandpowers

        cleaned = {name: (self._targets[name], each) for name, each in self.cleaned.items()}
        return plot_bandpowers(self.bandpowers, cleaned)

    def plot_maps(self) -> "Figure":
        """The masked maps and overdensities."""
        from faintline.plots.sky_maps import plot_sky

        sky = self._sky
        shown = {name: (each.sky_map.values, each.sky_map.unit) for name, each in sky.maps.items()}
        shown |= {name: (each.values, "overdensity") for name, each in sky.tracers.items()}
        maps = {
            name: SkyMap(values, sky.frame, unit, sky.synthetic) for name, (values, unit) in shown.items()
        }
        return plot_sky(maps, {name: self._estimator.mask(name) for name in maps}, self._estimator.nside)

    def __repr__(self) -> str:
        return described(self, **{key: self.summary[key] for key in ("pairs", "ell_edges", "synthetic")})

    def _shown(self) -> Iterator[Any]:
        return described_maps(self.summary, "In bandpowers" if self._pairing.why_no_fit() else "To be fitted")

    def _corrections(self) -> dict[str, str]:
        sampled = ", ".join(name for name, each in self._sky.maps.items() if not each.pixel_window)
        count = self.n_simulations
        return {
            "masks": "applied once, after removing each map's mean",
            "beam": "divided out, once for each map in a spectrum",
            "pixel_window": "divided out, likewise" + (f", except that of {sampled}" if sampled else ""),
            "noise_bias": "catalogues' shot noise subtracted, maps' noise left in their auto-spectra",
            "covariance": f"from {count} simulations" if count else "analytic, Gaussian",
        }

    def _fields(self, factors: Mapping[str, float]) -> dict[str, dict[str, Any]]:
        fields: dict[str, dict[str, Any]] = {}
        for name, each in self._sky.maps.items():
            steps = [f"nside {each.sky_map.nside}"]
            if each.instrument.beam_table is None:
                steps.append(f"beam of {each.instrument.fwhm_arcsec[0] / 60:g} arcmin")
            else:
                steps.append(f"beam {each.beam_source}")
            if each.weighted:
                steps.append("weights taken off")
            if not each.pixel_window:
                steps.append("no pixel window")
            if name in factors:
                steps.append(f"{factors[name]:.5g} Jy/sr per {each.sky_map.unit or 'unit'}")
            fields[name] = {"made_from": ", ".join(steps), "to_jy_sr": factors.get(name)}
        for name, tracer in self._sky.tracers.items():
            counted = f"{tracer.objects:,} objects, of mean weight {tracer.mean_weight:.3g}"
            fields[name] = {"made_from": counted, "objects": tracer.objects}
        for name, field in fields.items():
            mask = self._estimator.mask(name)
            field["area_deg2"] = SKY_DEG2 * np.count_nonzero(mask) / mask.size
        return fields

    def _warn_of_a_poor_fit(self) -> None:
        try:
            self.bandpowers.cholesky  # noqa: B018 (it checks the covariance)
        except InputError as error:
            warnings.warn(
                f"{error}; to fit these spectra, widen the bins or drop a repeated map", stacklevel=4
            )
        if biased := self._pairing.unmodelled():
            text = f"{biased[0]} holds any noise, CMB and Milky Way dust that the two maps share, "
            text += "which a fit does not model"
            if not self._pairing.listed:
                text += (
                    f'; so it gets no fit. If the maps are free of them, set spectra.pairs = ["{biased[0]}"]'
                )
            warnings.warn(text, stacklevel=4)


def described_maps(summary: Mapping[str, Any], pairs_label: str) -> Iterator[Any]:
    """The lines and the table that tell of a measurement with this `summary`."""
    from rich import box
    from rich.table import Table
    from rich.text import Text

    edges = summary["ell_edges"]
    mark = "SYNTHETIC DATA: " if summary["synthetic"] else ""
    yield Text(
        f"{mark}{len(edges) - 1} bins from ell = {edges[0]} to {edges[-1] - 1}, "
        f"at nside {summary['nside']}, in the {summary['frame'] or 'unstated'} frame"
    )
    for name, what in summary["corrections"].items():
        yield Text(f"  {name.replace('_', ' ')}: {what}")
    table = Table("Field", "Area [deg^2]", "Made from", box=box.SIMPLE_HEAD)
    for name, field in summary["fields"].items():
        table.add_row(name, f"{field['area_deg2']:,.0f}", field["made_from"])
    yield table
    for name, terms in summary["cleaned"].items():
        yield Text(f"{name} = " + " ".join(f"{weight:+.4g} {field}" for field, weight in terms.items()))
    yield Text(f"{pairs_label}: {', '.join(summary['pairs'])}")
