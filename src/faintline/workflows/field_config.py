"""The `[model]` and `[fields.*]` tables of a config, and the sky that they describe."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, TypeAlias

from pydantic import Field, TypeAdapter

from faintline.core.bands import Band
from faintline.core.cosmology import Z_MAX
from faintline.core.errors import InputError, located
from faintline.core.lines import CO_LADDER
from faintline.core.measurements import spelling
from faintline.core.tracers import Tracer
from faintline.io import datasets
from faintline.io.curves import read_bandpass, read_nz
from faintline.theory import (
    CMBLensing,
    ComptonY,
    Galaxies,
    Intensity,
    Occupation,
    Pressure,
    RedshiftDistribution,
    Sky,
    Template,
)
from faintline.workflows.config import CosmologySection, Interval, Section, Setting, text_or
from faintline.workflows.paths import file_or, is_file
from faintline.workflows.table_config import TableKeys


class PressureSection(Section):
    mass_bias: float = Pressure.mass_bias
    P0: float = Pressure.P0
    c500: float = Pressure.c500
    alpha: float = Pressure.alpha
    beta: float = Pressure.beta
    gamma: float = Pressure.gamma
    alpha_P: float = Pressure.alpha_P
    P0_hexp: float = Pressure.P0_hexp
    x_out: float = Pressure.x_out
    log10_M_min: float = Pressure.log10_M_min


class TopHatSection(Section):
    width_GHz: float


Bandpass = Annotated[Any, text_or(TopHatSection), file_or("planck")]


class IntensitySection(TableKeys):
    kind: Literal["intensity"]
    nu_GHz: float | None = None
    bandpass: Bandpass = None
    calibration: Setting = 1.0

    def build(self, folder: Path, tracer: Tracer | None = None) -> Intensity:
        if (nu_GHz := self.nu_GHz) is None and (nu_GHz := tracer.nu_GHz if tracer else None) is None:
            raise InputError("the key 'nu_GHz' is missing")
        return Intensity(self._band(folder, nu_GHz, tracer), self.calibration)

    def _band(self, folder: Path, nu_GHz: float, tracer: Tracer | None) -> Band:
        if not is_file(self.bandpass):
            self.refuse_table_keys("bandpass")
        if self.bandpass is None:
            if tracer and tracer.nu_GHz and not tracer.curve and abs(nu_GHz / tracer.nu_GHz - 1) > 0.1:
                raise InputError(
                    f"nu_GHz is {nu_GHz:g}, but the data give the field at {tracer.nu_GHz:g} GHz"
                )
            return Band.from_table(nu_GHz, *tracer.curve) if tracer and tracer.curve else Band(nu_GHz)
        if isinstance(self.bandpass, TopHatSection):
            return Band.top_hat(nu_GHz, self.bandpass.width_GHz)
        if self.bandpass.lower() == "planck":
            return Band.planck(nu_GHz)
        if self.bandpass.startswith(datasets.PREFIX):
            return datasets.load_dataset(self.bandpass, datasets.BANDPASSES, nu_GHz)
        return read_bandpass(folder / self.bandpass, nu_GHz, self.selection)


class ComptonYSection(Section):
    kind: Literal["compton_y"]
    calibration: Setting = 1.0

    def build(self, folder: Path, tracer: Tracer | None = None) -> ComptonY:
        return ComptonY(self.calibration)


class LensingSection(Section):
    kind: Literal["cmb_lensing"]
    calibration: Setting = 1.0

    def build(self, folder: Path, tracer: Tracer | None = None) -> CMBLensing:
        return CMBLensing(self.calibration)


class GaussianForm(Section):
    form: Literal["gaussian"]
    z_mean: float
    z_sigma: float
    z_min: float = 0.0
    z_max: float = Z_MAX


class TopHatForm(Section):
    form: Literal["tophat"]
    z_min: float
    z_max: float


class SmailForm(Section):
    form: Literal["smail"]
    a: float
    b: float
    z0: float
    z_min: float = 0.0
    z_max: float = Z_MAX


class OccupationSection(Section):
    log10_M_min: Setting = Occupation.log10_M_min
    sigma_lnM: Setting = Occupation.sigma_lnM
    log10_M0: Setting = Occupation.log10_M0
    log10_M1: Setting = Occupation.log10_M1
    alpha: Setting = Occupation.alpha
    f_c: Setting = Occupation.f_c
    log10_M_min_tilt: Setting = Occupation.log10_M_min_tilt
    sigma_lnM_tilt: Setting = Occupation.sigma_lnM_tilt
    log10_M0_tilt: Setting = Occupation.log10_M0_tilt
    log10_M1_tilt: Setting = Occupation.log10_M1_tilt
    alpha_tilt: Setting = Occupation.alpha_tilt
    f_c_tilt: Setting = Occupation.f_c_tilt
    a_pivot: float = Occupation.a_pivot
    beta_g: float = Occupation.beta_g
    beta_max: float = Occupation.beta_max
    needs_central: bool = Occupation.needs_central


class GalaxiesSection(TableKeys):
    kind: Literal["galaxies"]
    nz: Annotated[
        Any, text_or(Annotated[GaussianForm | TopHatForm | SmailForm, Field(discriminator="form")]), file_or()
    ] = None
    bias: Setting | None = None
    bias_slope: Setting = 0.0
    hod: OccupationSection | None = None
    calibration: Setting = 1.0

    def build(self, folder: Path, tracer: Tracer | None = None) -> Galaxies:
        if self.nz is None:
            if not (tracer and tracer.curve):
                raise InputError("the key 'nz' is missing")
            nz = RedshiftDistribution.from_table(*tracer.curve)
        elif isinstance(self.nz, str):
            columns = read_nz(folder / self.nz, self.selection)
            make: Any = (
                RedshiftDistribution.histogram if len(columns) == 3 else RedshiftDistribution.from_table
            )
            with located(folder / self.nz):
                nz = make(*columns)
        else:
            self.refuse_table_keys("nz")
            nz = getattr(RedshiftDistribution, self.nz.form)(**self.nz.model_dump(exclude={"form"}))
        with located("hod"):
            hod = Occupation(**self.hod.model_dump()) if self.hod else None
        return Galaxies(nz, self.bias, self.bias_slope, self.calibration, hod)


class TemplateSection(Section):
    kind: Literal["template"]
    reference: str
    alpha: dict[str, Setting] = {}
    calibration: Setting = 1.0

    def build(self, folder: Path, tracer: Tracer | None = None) -> Template:
        return Template(self.reference, self.alpha, self.calibration)


FieldSection: TypeAlias = Annotated[
    IntensitySection | ComptonYSection | GalaxiesSection | LensingSection | TemplateSection,
    Field(discriminator="kind"),
]


def bias_parameter(name: str) -> str:
    """The parameter that is the bias of a galaxy field with no table, since no data file holds one."""
    return "b_" + re.sub(r"\W", "_", name, flags=re.ASCII)


def _implied_section(name: str, tracer: Tracer) -> FieldSection:
    """The table that a config leaves out for a field of the data."""
    bias = {"bias": bias_parameter(name)} if tracer.kind == "galaxies" else {}
    return TypeAdapter(FieldSection).validate_python({"kind": tracer.kind} | bias)


def _check_kind(kind: str, tracer: Tracer | None) -> None:
    """A map that is stored with a band can stand for a template, y or lensing. Others are what they say."""
    if tracer and tracer.kind != kind and (tracer.kind != "intensity" or kind == "galaxies"):
        raise InputError(f'kind is "{kind}", but the data describe the field as "{tracer.kind}"')


class ModelSection(Section):
    z_range: Interval | None = None
    z_pivot: float = Sky.z_pivot
    pressure: PressureSection = PressureSection()
    lines: dict[str, float] = {}
    co_ladder: list[float] = list(CO_LADDER)


class SkyConfig(Section):
    """The tables that describe a sky."""

    cosmology: CosmologySection = CosmologySection()
    model: ModelSection = ModelSection()
    fields: dict[str, FieldSection] = {}

    def build_sky(self, folder: Path, tracers: Mapping[str, Tracer] | None = None) -> Sky:
        """`folder` is the config's own, to which its paths are relative.

        `tracers`, from the data, supply the fields and the bandpasses or n(z) that the config leaves out.
        """
        described = {spelling(name, self.fields): tracer for name, tracer in (tracers or {}).items()}
        implied = {
            name: _implied_section(name, tracer)
            for name, tracer in described.items()
            if name not in self.fields
        }
        fields = {}
        for name, section in (self.fields | implied).items():
            tracer = described.get(name)
            with located(f"fields.{name}" + " (from the data)" * (name in implied)):
                _check_kind(section.kind, tracer)
                fields[name] = section.build(
                    folder, tracer if tracer and tracer.kind == section.kind else None
                )
        model = self.model
        with located("model.pressure"):
            pressure = Pressure(**model.pressure.model_dump())
        z_range = (model.z_range[0], model.z_range[1]) if model.z_range else None
        cosmology, ladder = self.cosmology.build(), tuple(model.co_ladder)
        return Sky(fields, cosmology, z_range, model.z_pivot, pressure, model.lines, ladder)
