"""The posterior of curves: lines, star formation, dust and gas against redshift, and the spectra."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from faintline.analysis import reach
from faintline.analysis.posterior import Posterior
from faintline.analysis.spectrum_bands import row_band, spectrum_band
from faintline.core.arrays import Array
from faintline.core.errors import InputError, located, suggest
from faintline.core.settings import Setting
from faintline.likelihoods import LinearLikelihood, StarFormationLikelihood
from faintline.likelihoods.kinds import SFR_PER_LUMINOSITY
from faintline.physics.cosmology import Z_MAX
from faintline.physics.line_models import LineModel
from faintline.physics.units import line_unit_in_jy_sr
from faintline.records.curve_bands import CurveBand, within
from faintline.theory import curves, history_curves
from faintline.theory.emission import Emission
from faintline.theory.line_moments import transitions_named

_UNITS = {"I": "Jy/sr", "bI": "Jy/sr", "b": "", "T": "uK", "P_shot": "(Jy/sr)^2 Mpc^3"}
_OF_LINE = re.compile(rf"({'|'.join(_UNITS)})_([A-Za-z0-9]+)")
_OTHERS = ("SFRD", "T_dust", "rho_H2")
_POINTS, _LEAST_Z, _USUAL_Z = 48, 0.05, 4.0


@dataclass(frozen=True)
class Curve:
    """A function of redshift, the `spans` that the data single out, and the `limits` of where it holds.

    `convention` is the number that it is proportional to by choice: the IMF's factor, or alpha_CO.
    """

    at: Callable[[Array], Array]
    unit: str
    spans: list[reach.Span]
    limits: reach.Span = (0.0, Z_MAX)
    note: str = ""
    convention: float | None = None

    @property
    def redshifts(self) -> Array:
        """From nearby to beyond the data, with the ends of each span."""
        ends = np.ravel(self.spans)
        low, high = np.clip([_LEAST_Z, max(_USUAL_Z, ends.max(initial=0) + 1)], *self.limits)
        even = np.linspace(low, high, _POINTS)
        return np.unique(np.clip([*even, *ends[: 20 * _POINTS]], *self.limits))


class Bands:
    """The curves of an `analysis`, at the posterior's `draws` of its free parameters."""

    def __init__(self, analysis: Posterior, draws: Mapping[str, Array]) -> None:
        self.analysis, self._draws = analysis, draws
        sky = analysis.sky
        self._values: dict[str, Any] = {**analysis.fixed, **draws}
        self._of_sky = {name: x for name, x in self._values.items() if name in sky.parameter_names}
        self._emission = Emission(sky, draws, analysis.fixed)
        self._linear = [each for each in analysis.likelihoods.values() if isinstance(each, LinearLikelihood)]
        self._count = len(next(iter(draws.values())))
        self._intensities: dict[tuple[str, bytes], Array] = {}

    def band(self, name: str, z: ArrayLike | None = None, ell: ArrayLike | None = None) -> CurveBand:
        """As `Result.band`."""
        if not isinstance(name, str):
            raise InputError('name is that of one curve, such as "I_CII" or "p545 x qso"')
        with located(name):
            is_curve = name in _OTHERS or _OF_LINE.fullmatch(name)
            if name in self.analysis.likelihoods and z is None and ell is None:
                return row_band(self.analysis, name, self._draws)
            if " x " in name and z is None:
                return spectrum_band(self.analysis, name, ell, self._draws)
            if not is_curve and (name in self.analysis.likelihoods or " x " in name):
                raise InputError('a likelihood has its own rows, and a pair such as "p545 x qso" takes ell=')
            if ell is not None:
                raise InputError("this is no angular spectrum, so it takes z and not ell")
            return self.evaluated(name, self.curve(name), z)

    def evaluated(self, name: str, curve: Curve, z: ArrayLike | None = None) -> CurveBand:
        z = curve.redshifts if z is None else np.atleast_1d(curves.redshifts(z, "z"))
        samples = np.broadcast_to(curve.at(z), (self._count, z.size))
        probed = within(z, curve.spans)
        return CurveBand(name, z, samples, curve.unit, probed, curve.note, self.analysis.synthetic)

    @property
    def lines(self) -> list[str]:
        """Those that the fit gives a brightness."""
        given = [name for each in self._linear for name in each.lines]
        return list(dict.fromkeys([*(line.name for line in self._emission.lines), *given]))

    def has_galaxies(self, line: str) -> bool:
        """Whether the `line` is the halo model's, and no mere amplitude of a linear likelihood."""
        return bool(transitions_named(self._emission, line))

    def amplitude_of(self, line: str) -> str:
        """The parameter that stands for the brightness of a `line` that has no mean intensity."""
        if found := transitions_named(self._emission, line):
            modelled = found[0].profile.line
            return str(modelled.model.constants.get("P_shot", "P_shot")) if modelled else ""
        return next((str(each.lines[line]) for each in self._linear if line in each.lines), "")

    def curve(self, name: str) -> Curve:
        if name in ("SFRD", "T_dust"):
            return self._of_dust(name)
        if name == "rho_H2":
            return self._of_gas()
        if found := _OF_LINE.fullmatch(name):
            return self._of_line(*found.groups())
        known = [*(f"{symbol}_{line}" for line in self.lines for symbol in ("I", "bI")), *_OTHERS]
        raise InputError(f"there is no such curve; {suggest(name, [*known, *self.analysis.likelihoods])}")

    def _of_dust(self, name: str) -> Curve:
        analysis, sky = self.analysis, self.analysis.sky
        if not reach.has_dust(analysis):
            raise InputError(
                "it follows from the halo model's dust, which none of this fit's data are fitted with"
            )
        spans = reach.dust_spans(analysis, with_rates=name == "SFRD")
        if name == "T_dust":
            return Curve(lambda z: history_curves.dust_temperature(sky, z, self._of_sky), "K", spans)
        stated = (
            each.imf for each in analysis.likelihoods.values() if isinstance(each, StarFormationLikelihood)
        )
        imf = next(
            stated, "chabrier" if sky.dust == "maniyar21" else "salpeter"
        )  # that model has its own rates
        rate = SFR_PER_LUMINOSITY[imf]
        return Curve(
            lambda z: rate * history_curves.infrared_density(sky, z, self._of_sky),
            "Msun/yr/Mpc^3",
            spans,
            note=f"from $L_\\mathrm{{IR}}$, {imf.title()} IMF",
            convention=rate,
        )

    def _of_gas(self) -> Curve:
        intensity = self._of_line("I", "CO10")
        line = transitions_named(self._emission, "CO10")[0]
        return replace(
            intensity,
            at=lambda z: line.gas_per_intensity(z) * intensity.at(z),
            unit="Msun/Mpc^3",
            note=f"$\\alpha_\\mathrm{{CO}}$ = {line.alpha_CO:g}",
            convention=line.alpha_CO,
        )

    def _of_line(self, symbol: str, name: str) -> Curve:
        sky, values = self.analysis.sky, self._of_sky
        if not (found := transitions_named(self._emission, name)):
            return self._given(symbol, name)
        line, modelled = found[0], found[0].profile.line
        frequencies = [each.nu_GHz for each in transitions_named(self._emission, line.owner)]
        fitted = [each for each in self.analysis.likelihoods.values() if each not in self._linear]
        spans = reach.line_spans(sky, fitted, frequencies)
        limits = modelled.z_range if modelled else (0.0, Z_MAX)
        if modelled and modelled.model.relation == "amplitudes":
            if symbol != "P_shot" or not spans:
                raise InputError(
                    f'lines.{line.owner} has the relation "amplitudes", which gives only a cube\'s powers; '
                    "fit a relation of galaxies for the line's mean intensity"
                )
            return self._shot_amplitude(modelled.model, line.nu_GHz, spans)

        def intensity(z: Array) -> Array:
            if (key := (line.name, z.tobytes())) not in self._intensities:
                self._intensities[key] = sky.intensity(name, z, **values)
            return self._intensities[key]

        functions: dict[str, Callable[[Array], Array]] = {
            "I": intensity,
            "bI": lambda z: curves.biased_intensity(sky, name, z, values),
            "b": lambda z: sky.line_bias(name, z, **values),
            "T": lambda z: intensity(z) / per_microkelvin(line.nu_GHz, z),
            "P_shot": lambda z: sky.shot_power(name, z, **values),
        }
        return Curve(functions[symbol], _UNITS[symbol], spans, limits)

    def _shot_amplitude(self, model: LineModel, nu_GHz: float, spans: list[reach.Span]) -> Curve:
        level = self._value(model.constants.get("P_shot", "P_shot")) / (model.h or 1) ** 3

        def power(z: Array) -> Array:
            sizes = np.array([line_unit_in_jy_sr(model.unit or "Jy/sr", nu) for nu in nu_GHz / (1 + z)])
            return np.multiply.outer(level, sizes**2)

        return Curve(power, _UNITS["P_shot"], spans, (spans[0][0], spans[-1][1]))

    def _value(self, setting: Setting) -> Any:
        return self._values[setting] if isinstance(setting, str) else setting

    def _given(self, symbol: str, name: str) -> Curve:
        """A line over a free continuum has an amplitude, and no galaxies."""
        sky = self.analysis.sky
        fits = [each for each in self._linear if name in each.lines]
        if not fits:
            raise InputError(
                f"this fit has no model of the {name} line: no r_{name}, and no relation in `lines`"
            )
        amplitude, evolution = fits[0].lines[name], fits[0].evolution
        is_one = all((each.lines[name], each.evolution) == (amplitude, evolution) for each in fits)
        if isinstance(amplitude, Mapping) or not is_one:
            raise InputError("the line has separate amplitudes, which are the fit's parameters and no curve")
        if symbol != "bI":
            raise InputError(f"a linear likelihood measures only the product bI_{name}")
        level = self._value(amplitude)
        spans = reach.line_spans(
            sky, fits, [nu for nu, ratio in sky.transitions_of(name, fits[0].lines) if ratio]
        )
        return Curve(
            lambda z: np.multiply.outer(level, ((1 + z) / (1 + sky.z_pivot)) ** evolution), "Jy/sr", spans
        )


def per_microkelvin(rest_GHz: float, z: Array) -> Array:
    """The Jy/sr in one Rayleigh-Jeans uK of a line from `z`."""
    return line_unit_in_jy_sr("uK", rest_GHz) / (1 + z) ** 2
