"""The `[model]` and `[fields.*]` tables of a config, and the sky that they describe."""

import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal, TypeAlias

from pydantic import Field, TypeAdapter, model_validator

from faintline.config.keys import Keys
from faintline.config.lines import LineSection, line_models
from faintline.config.paths import file_or, is_file
from faintline.config.schema import Section, text_or
from faintline.config.tables import TableKeys
from faintline.core.errors import InputError, located
from faintline.io import datasets
from faintline.io.curves import read_bandpass, read_nz
from faintline.io.selection import WHOLE, Selection
from faintline.physics.bands import Band
from faintline.physics.cosmology import Z_MAX, Cosmology
from faintline.records.measurements import spelling
from faintline.records.tracers import Tracer
from faintline.theory import (
    CMBLensing,
    ComptonY,
    Galaxies,
    Intensity,
    LineCube,
    Occupation,
    Pressure,
    RedshiftDistribution,
    Sky,
    Template,
)

_OTHER_CONVENTIONS = {
    **dict.fromkeys(("omegam", "omegam0", "om0"), "give Omega_c, the part of Omega_m that is cold and dark"),
    **dict.fromkeys(("omegal", "omegalambda", "omegak"), "the universe is flat, so give Omega_c and Omega_b"),
    **dict.fromkeys(("omegach2", "omch2", "omegabh2", "ombh2"), "give Omega_c and Omega_b, without h^2"),
    "h0": "give h, which is H0 over 100 km/s/Mpc",
    "s8": "give sigma_8, which is S8 over the root of Omega_m / 0.3",
}


class CosmologySection(Keys[Cosmology]):
    A_s: float | None = Cosmology.A_s

    @model_validator(mode="before")
    @classmethod
    def _one_amplitude(cls, table: Any) -> Any:
        """A config that is written out with its defaults must not state an A_s that is not used."""
        if not (isinstance(table, dict) and table.get("sigma_8") is not None):
            return table
        if table.get("A_s") is not None:
            raise InputError("A_s and sigma_8 both set the amplitude; give one")
        return table | {"A_s": None}

    @model_validator(mode="before")
    @classmethod
    def _refuse_other_conventions(cls, table: Any) -> Any:
        """The nearest key in spelling would take the same number, and give another cosmology."""
        for key in table if isinstance(table, dict) else ():
            if hint := _OTHER_CONVENTIONS.get(key.lower().replace("_", "")):
                raise InputError(f"unknown key '{key}'; {hint}")
        return table

    def make(self, **given: Any) -> Cosmology:
        return super().make(A_s=Cosmology.A_s if self.A_s is None else self.A_s, **given)

    def build(self) -> Cosmology:
        with located("cosmology"):
            return self.make()


class _Kind(Section):
    kind: str


class TopHatSection(Section):
    """A bandpass that is flat.

    width_GHz [GHz]: the full width of a top hat about `nu_GHz`.
    """

    width_GHz: float


Bandpass = Annotated[Any, text_or(TopHatSection), file_or("planck")]


class IntensitySection(Keys[Intensity], TableKeys, _Kind):
    """A map of intensity, in one band or channel.

    nu_GHz [GHz]: the band's nominal frequency. It is required unless the data give it.
    bandpass: "planck", "dataset:planck_hfi_bandpasses", a table of transmission or a top hat. Without one,
        here or in the data, the field is a single frequency; see docs/config.md#a-field-with-no-bandpass.
    """

    kind: Literal["intensity"]
    nu_GHz: float | None = None
    bandpass: Bandpass = None

    def build(self, folder: Path, tracer: Tracer | None = None) -> Intensity:
        nu_GHz = tracer.nu_GHz if tracer and self.nu_GHz is None else self.nu_GHz
        if nu_GHz is None:
            raise InputError("the key 'nu_GHz' is missing")
        return self.make(band=self._band(folder, nu_GHz, tracer))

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


class ComptonYSection(Keys[ComptonY], _Kind):
    """A map of the Compton y parameter."""

    kind: Literal["compton_y"]


class LensingSection(Keys[CMBLensing], _Kind):
    """A map of the CMB's lensing convergence."""

    kind: Literal["cmb_lensing"]


class GaussianForm(Section):
    """A Gaussian n(z).

    z_mean, z_sigma: its mean and its standard deviation, before the cuts.
    z_min, z_max: the redshifts at which it is cut.
    """

    form: Literal["gaussian"]
    z_mean: float
    z_sigma: float
    z_min: float = 0.0
    z_max: float = Z_MAX


class TopHatForm(Section):
    """An n(z) that is flat.

    z_min, z_max: the redshifts between which it is flat.
    """

    form: Literal["tophat"]
    z_min: float
    z_max: float


class SmailForm(Section):
    """An n(z) that rises as a power law and has an exponential tail.

    a, b, z0: n(z) is in proportion to z^`a` exp[-(z / `z0`)^`b`].
    z_min, z_max: the redshifts at which it is cut.
    """

    form: Literal["smail"]
    a: float
    b: float
    z0: float
    z_min: float = 0.0
    z_max: float = Z_MAX


def distribution_in(path: Path, selection: Selection = WHOLE) -> RedshiftDistribution:
    """The n(z) of a table of points or of bins."""
    columns = read_nz(path, selection)
    make: Any = RedshiftDistribution.histogram if len(columns) == 3 else RedshiftDistribution.from_table
    with located(path):
        return make(*columns)


class GalaxiesSection(Keys[Galaxies], TableKeys, _Kind):
    """The overdensity of a sample of galaxies.

    nz: the redshift distribution, as a file (docs/data.md#tables) or as one of three forms. It is required
        unless the data give it.
    hod: a halo occupation, in place of a bias; see docs/model.md#galaxy-samples.
    """

    kind: Literal["galaxies"]
    nz: Annotated[
        Any, text_or(Annotated[GaussianForm | TopHatForm | SmailForm, Field(discriminator="form")]), file_or()
    ] = None
    hod: Keys[Occupation] | None = None

    def build(self, folder: Path, tracer: Tracer | None = None) -> Galaxies:
        if self.nz is None:
            if not (tracer and tracer.curve):
                raise InputError("the key 'nz' is missing")
            nz = RedshiftDistribution.from_table(*tracer.curve)
        elif isinstance(self.nz, str):
            nz = distribution_in(folder / self.nz, self.selection)
        else:
            self.refuse_table_keys("nz")
            nz = getattr(RedshiftDistribution, self.nz.form)(**self.nz.model_dump(exclude={"form"}))
        with located("hod"):
            hod = self.hod.make() if self.hod else None
        galaxies = self.make(nz=nz, hod=hod)
        if tracer is None or self.nz is not None:
            return galaxies
        density = galaxies.density_per_deg2 or (None if hod else tracer.density_per_deg2)
        return replace(galaxies, density_per_deg2=density, sample=galaxies.sample or tracer.sample)


class TemplateSection(Keys[Template], _Kind):
    """A map that traces the Milky Way's dust."""

    kind: Literal["template"]


class LineCubeSection(Keys[LineCube], _Kind):
    """A 3D map in the frame of one line."""

    kind: Literal["line_cube"]


FieldSection: TypeAlias = Annotated[
    IntensitySection | ComptonYSection | GalaxiesSection | LensingSection | TemplateSection | LineCubeSection,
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


class ModelSection(Keys[Sky]):
    """The `[model]` table.

    z_range: cuts every emitter, in mean levels and in spectra with no galaxy field. Without it the dust's
        continuum runs from 0.05 to 6, and nothing else is cut.
    z_pivot: the redshift at which line intensities are reported, unless the line has a cube.
    lines [GHz]: more lines, by their rest frequencies. `{ HCN = 88.63 }` defines the parameter `r_HCN`.
    co_ladder: the luminosity ratios L_J / L_1 of CO, from J = 1 up to at most 30.
    dust: the model of the continuum: that of Shang et al. 2012, or that of Maniyar et al. 2021.
    pressure: the pressure profile of hot gas; see docs/model.md#hot-gas.
    """

    pressure: Keys[Pressure] = Keys[Pressure]()


class SkyConfig(Section):
    """The tables that describe a sky.

    cosmology: a flat LCDM cosmology, by default that of Planck 2018.
    model: the choices of the halo model that are not parameters.
    lines: a model for the line NAME, such as `CII` or `CO10`, or `CO` for the whole ladder. It takes the
        place of the parameter `r_NAME`. A key that is left out has the relation's own value, and one that
        means nothing for the relation is refused.
    fields: the maps and galaxy samples that the data name. A SACC file or a public data set can describe its
        own, and a table here then gives only what it adds or changes.
    """

    cosmology: CosmologySection = CosmologySection()
    model: ModelSection = ModelSection()
    lines: dict[str, LineSection] = {}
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
        fields: dict[str, Any] = {}
        for name, section in (self.fields | implied).items():
            tracer = described.get(name)
            with located(f"fields.{name} (from the data)" if name in implied else f"fields.{name}"):
                _check_kind(section.kind, tracer)
                if isinstance(section, IntensitySection | GalaxiesSection):
                    fields[name] = section.build(
                        folder, tracer if tracer and tracer.kind == section.kind else None
                    )
                else:
                    fields[name] = section.make()
        with located("model.pressure"):
            pressure = self.model.pressure.make()
        if twice := min(self.lines.keys() & self.model.lines.keys(), default=None):
            raise InputError(
                f"lines.{twice}: model.lines has this line too; give its frequency here, as nu_GHz"
            )
        lines = self.model.lines | line_models(self.lines)
        return self.model.make(
            fields=fields, cosmology=self.cosmology.build(), pressure=pressure, lines=lines
        )
