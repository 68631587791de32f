"""The `[model]` and `[fields.*]` tables of a config, and the sky that they describe."""

from pathlib import Path
from typing import Annotated, Any, Literal, TypeAlias

from pydantic import Field

from faintline.core.bands import Band
from faintline.core.cosmology import Z_MAX
from faintline.core.errors import InputError, located
from faintline.core.lines import CO_LADDER
from faintline.io import datasets
from faintline.io.tables import read_table
from faintline.theory import ComptonY, Galaxies, Intensity, Pressure, RedshiftDistribution, Sky, Template
from faintline.workflows.config import CosmologySection, Interval, Section, Setting, text_or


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


class IntensitySection(Section):
    kind: Literal["intensity"]
    nu_GHz: float
    bandpass: Annotated[Any, text_or(TopHatSection)] = None
    calibration: Setting = 1.0

    def build(self, folder: Path) -> Intensity:
        return Intensity(self._band(folder), self.calibration)

    def _band(self, folder: Path) -> Band:
        if self.bandpass is None:
            return Band(self.nu_GHz)
        if isinstance(self.bandpass, TopHatSection):
            return Band.top_hat(self.nu_GHz, self.bandpass.width_GHz)
        if self.bandpass.lower() == "planck":
            return Band.planck(self.nu_GHz)
        if self.bandpass.startswith(datasets.PREFIX):
            return datasets.load_dataset(self.bandpass, datasets.BANDPASSES, self.nu_GHz)
        table = read_table(folder / self.bandpass, ["nu_GHz", "transmission"], headerless=True)
        curve = table.numbers("nu_GHz"), table.numbers("transmission")
        with located(table.path):
            return Band.from_table(self.nu_GHz, *curve)


class ComptonYSection(Section):
    kind: Literal["compton_y"]
    calibration: Setting = 1.0

    def build(self, folder: Path) -> ComptonY:
        return ComptonY(self.calibration)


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


class GalaxiesSection(Section):
    kind: Literal["galaxies"]
    nz: Annotated[Any, text_or(Annotated[GaussianForm | TopHatForm | SmailForm, Field(discriminator="form")])]
    bias: Setting
    bias_slope: Setting = 0.0
    calibration: Setting = 1.0

    def build(self, folder: Path) -> Galaxies:
        if isinstance(self.nz, str):
            nz = _read_nz(folder / self.nz)
        else:
            nz = getattr(RedshiftDistribution, self.nz.form)(**self.nz.model_dump(exclude={"form"}))
        return Galaxies(nz, self.bias, self.bias_slope, self.calibration)


def _read_nz(path: Path) -> RedshiftDistribution:
    """Columns z and nz, or z_min, z_max and count for a histogram."""
    try:
        table = read_table(path, ["z_min", "z_max", "count"])
        make, names = RedshiftDistribution.histogram, ["z_min", "z_max", "count"]
    except InputError:
        table = read_table(path, ["z", "nz"], headerless=True)
        make, names = RedshiftDistribution.from_table, ["z", "nz"]  # type: ignore[assignment]
    columns = [table.numbers(name) for name in names]
    with located(path):
        return make(*columns)


class TemplateSection(Section):
    kind: Literal["template"]
    reference: str
    alpha: dict[str, Setting] = {}
    calibration: Setting = 1.0

    def build(self, folder: Path) -> Template:
        return Template(self.reference, self.alpha, self.calibration)


FieldSection: TypeAlias = Annotated[
    IntensitySection | ComptonYSection | GalaxiesSection | TemplateSection, Field(discriminator="kind")
]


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

    def build_sky(self, folder: Path) -> Sky:
        """`folder` is the config's own, to which its paths are relative."""
        fields = {}
        for name, section in self.fields.items():
            with located(f"fields.{name}"):
                fields[name] = section.build(folder)
        model = self.model
        with located("model.pressure"):
            pressure = Pressure(**model.pressure.model_dump())
        z_range = (model.z_range[0], model.z_range[1]) if model.z_range else None
        cosmology, ladder = self.cosmology.build(), tuple(model.co_ladder)
        return Sky(fields, cosmology, z_range, model.z_pivot, pressure, model.lines, ladder)
