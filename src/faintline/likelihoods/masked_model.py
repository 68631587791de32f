"""The model of a line's masked spectra.

The data see the line's power in the unmasked area times a transfer, plus uncertain residuals. That power has
a flat prior; the whole field's and the cosmic mean follow by dividing. Intervals on those then cover as often
as they should, however skewed the mask's luck and the scatter between fields are.

What is sampled is the total of line and residuals, since that is what the data fix. It has the same flat
prior, and leaves no thin, curved degeneracy. Where the line is to be bounded or tested against zero, its own
amplitude is sampled instead, and the residual is integrated out.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from faintline.core.arrays import Array, Indices, Values
from faintline.core.quadrature import gauss_legendre
from faintline.likelihoods.masked_boxes import matter_in
from faintline.likelihoods.masked_errors import best_fit
from faintline.physics.cosmology import Cosmology
from faintline.records.measurements import Bandpowers, Windows
from faintline.records.power_spectra import Multipoles
from faintline.records.quantities import Quantity
from faintline.records.residuals import ResidualPrior, SpectrumPrior
from faintline.spectra.flat_bins import ELL_PER_K

K_CLUSTERING = 0.2  # 1/arcmin, where the clustering power is reported


def amplitude_name(line: str, spectrum: SpectrumPrior) -> str:
    """The parameter that is the line's power in the unmasked area."""
    return f"A_{line}_{spectrum.tag}"


def power_unit(spectrum: SpectrumPrior) -> tuple[str, str]:
    """That of a spectrum, as text and in LaTeX."""
    if spectrum.is_box:
        return "(Jy/sr)^2 Mpc^3", r"\mathrm{(Jy/sr)^2\,Mpc^3}"
    return "Jy^2/sr", r"\mathrm{Jy^2/sr}"


def _angular_shapes(
    prior: ResidualPrior, windows: Windows, z: float, cosmology: Cosmology
) -> tuple[Array, float]:
    """Columns of a unit of shot noise and of clustering through the `windows`, and the latter's mean."""
    per_k = ELL_PER_K / cosmology.comoving_distance(z)
    pivot = cosmology.matter_power([per_k * K_CLUSTERING], z)

    def clustering(k: Array) -> Array:
        return cosmology.matter_power(per_k * np.maximum(k, 1e-6), z) / pivot

    k, step = (x.reshape(-1, 8) for x in gauss_legendre(np.array(prior.settings["k_edges"]), 8))
    mean = prior.bin_weights @ np.average(clustering(k), weights=k * step, axis=1)
    shapes = np.column_stack([np.ones(windows.ell.size), clustering(windows.ell / ELL_PER_K)])
    return windows.weights @ shapes, float(mean)


class MaskedSpectrum:
    """Some `rows` of the data, which are one spectrum. Drawn quantities and results have points last.

    Its line is sampled `by_amplitude` or else by the total. A residual that is `held` is at its median.
    """

    def __init__(
        self,
        prior: ResidualPrior,
        spectrum: SpectrumPrior,
        data: Bandpowers | Multipoles,
        rows: Indices,
        cosmology: Cosmology,
        *,
        by_amplitude: bool,
        held: bool,
    ) -> None:
        self._held = {"interlopers": spectrum.distributions["interlopers"].value(np.zeros(1))} if held else {}
        self.prior = spectrum
        self.rows = rows
        self._bins = prior.recipe.bins_of(data)[rows, None]
        self._shape, self._offset = (
            spectrum.interloper_shape[self._bins],
            spectrum.continuum_offset[self._bins],
        )
        if not spectrum.is_auto:
            return
        self._name = prior.recipe.line
        self._redshift = z = prior.recipe.redshift(spectrum.nu_GHz[0])
        self._amplitude = amplitude_name(self._name, spectrum) if by_amplitude else None
        if isinstance(data, Multipoles):
            shapes = matter_in(data, rows, cosmology)
            shapes /= prior.bin_weights[self._bins[:, 0]] @ shapes
            self._mean_clustering = 1.0
        else:
            shapes, self._mean_clustering = _angular_shapes(prior, data.windows[rows], z, cosmology)
        self.transfer = spectrum.transfer_shape[self._bins]
        self._seen = self.transfer * shapes
        # From any spectrum to the mean power and the clustering of the line that is most like it.
        self.templates = templates = self._seen @ [[1, -self._mean_clustering], [0, 1]]
        errors = np.sqrt(data.variance[rows])
        self.as_line = np.linalg.pinv(templates / errors[:, None]) / errors
        if "continuum" not in spectrum.distributions:
            # What varies of the residual has a shape that the line could have. Otherwise the fit would seem
            # able to tell the two apart, by wiggles that differ from field to field.
            smooth = templates @ best_fit(templates, data.matrix[np.ix_(rows, rows)]) @ self._shape
            usual = spectrum.distributions["interlopers"].value(np.zeros(1))
            self._shape, self._offset = smooth, self._offset + usual * (self._shape - smooth)

    def components(self, values: Values, drawn: Values) -> dict[str, Array]:
        """Shaped (row, point)."""
        parts = self.residuals(drawn)
        if not self.prior.is_auto:
            return parts
        power, clustering = self._line(values, parts)
        shot = self._seen[:, :1] * (power - self._mean_clustering * clustering)
        return {
            f"{self._name} shot noise": shot,
            f"{self._name} clustering": self._seen[:, 1:] * clustering,
        } | parts

    def quantities(self, *, with_residual: bool) -> list[Quantity]:
        """The powers that an auto-spectrum reports. The first stands for the line."""
        line, tag = self._name, self.prior.tag
        powers = {f"P_{line}": "P", f"P_{line}_mean": r"\bar P"}
        note = f"P_{line} is this field's, and P_{line}_mean the cosmic mean."
        if "seen" in self.prior.distributions:
            powers = {f"P_{line}_seen": r"P^\mathrm{seen}"} | powers
            note = f"P_{line}_seen is that of the area that the mask leaves, {note}"
        others = {f"shot_{line}": r"P^\mathrm{shot}", f"clustering_{line}": r"P^\mathrm{clustering}"}
        if self.prior.is_box:  # the mock fields calibrate only the mean over the bins
            others = {}
        unit, in_latex = power_unit(self.prior)
        if with_residual:
            others["residual"] = r"P^\mathrm{residual}"
        return [
            Quantity(
                f"{name}_{tag}",
                rf"{symbol}_{{{self.prior.subscript}}}\,[{in_latex}]",
                unit,
                line=None if name == "residual" else line,
                z=self._redshift,
                headline=name in powers,
                compared=place == 0,
                triangle="before" if place == 0 else None,
                note=f"Powers are in {unit}. {note}",
                amplitude=self._amplitude if name in powers else None,
            )
            for place, (name, symbol) in enumerate((powers | others).items())
        ]

    def derived(self, values: Values, drawn: Values) -> list[Array]:
        """The values of `quantities`."""
        seen, clustering = (
            power / drawn.get("transfer", 1.0) for power in self._line(values, self.residuals(drawn))
        )
        share = drawn.get("seen", 1.0)
        whole, clustering = seen / share, clustering / share
        powers = [whole, seen / drawn["field"]]
        if not self.prior.is_box:
            powers += [whole - self._mean_clustering * clustering, clustering]
        if "seen" in drawn:
            powers.insert(0, seen)
        return (
            [*powers, drawn["interlopers"] + drawn.get("continuum", 0.0)]
            if "interlopers" in drawn
            else powers
        )

    def residuals(self, drawn: Values) -> dict[str, Array]:
        """The `components` that are not the line's."""
        drawn = {**self._held, **drawn}
        if "interlopers" not in drawn:
            return {}
        interlopers = self._shape * drawn["interlopers"]
        if "continuum" not in drawn:
            return {"residual": interlopers + self._offset}
        continuum = self.prior.continuum_shape[self._bins] * drawn["continuum"]
        return {"interlopers": interlopers, "continuum": continuum + self._offset}

    def _line(self, values: Values, residuals: Mapping[str, Array]) -> tuple[Array, Array]:
        """The mean power and the clustering of the line that the data see."""
        like_line = self.as_line @ sum(residuals.values(), np.zeros(self._bins.shape))
        tag = self.prior.tag
        clustering = values[f"total_clustering_{tag}"] - like_line[1]
        if self._amplitude:
            return values[self._amplitude], clustering
        return values[f"total_{tag}"] - like_line[0], clustering


class MaskedModel:
    """All the rows for a batch of points, and as a `Deriver` the powers that are reported.

    `uncertain` are the prior's distributions in use, each as its spectrum and its name.
    """

    def __init__(
        self,
        prior: ResidualPrior,
        spectra: Sequence[MaskedSpectrum],
        uncertain: Sequence[tuple[SpectrumPrior, str]],
        fixed: Values,
    ) -> None:
        self._prior = prior
        self._spectra = spectra
        self._uncertain = uncertain
        self._fixed = fixed
        self._mixing = prior.mixing(uncertain)
        self._autos = [spectrum for spectrum in spectra if spectrum.prior.is_auto]
        self.quantities = [
            quantity
            for spectrum in self._autos
            for quantity in spectrum.quantities(with_residual=(spectrum.prior, "interlopers") in uncertain)
        ]

    def __call__(self, free: Values) -> Array:
        return sum(self.by_component(free).values(), np.zeros(1))

    def by_component(self, free: Values) -> dict[str, Array]:
        values = {**self._fixed, **free}
        shape = sum(spectrum.rows.size for spectrum in self._spectra), max(map(len, free.values()), default=1)
        drawn = self._drawn(values)
        parts = dict[str, Array]()
        for spectrum in self._spectra:
            for name, part in spectrum.components(values, drawn[spectrum.prior]).items():
                if name not in parts:
                    parts[name] = np.zeros(shape)
                parts[name][spectrum.rows] = part
        return parts

    def derived(self, free: Values) -> Array:
        """The values of `quantities`, shaped (quantity, point)."""
        values = {**self._fixed, **free}
        drawn = self._drawn(values)
        rows = [row for spectrum in self._autos for row in spectrum.derived(values, drawn[spectrum.prior])]
        return np.array(np.broadcast_arrays(*rows))

    def _drawn(self, values: Values) -> dict[SpectrumPrior, dict[str, Array]]:
        """Each spectrum's quantities, from the independent unit Gaussians that are sampled."""
        unit = np.broadcast_arrays(
            *(values[f"u_{name}_{spectrum.tag}"] for spectrum, name in self._uncertain)
        )
        drawn: dict[SpectrumPrior, dict[str, Array]] = {spectrum.prior: {} for spectrum in self._spectra}
        for (spectrum, name), score in zip(
            self._uncertain, self._prior.widened(self._mixing @ unit), strict=True
        ):
            drawn[spectrum][name] = spectrum.distributions[name].value(score)
        return drawn
