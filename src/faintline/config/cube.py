"""The config that measures a spectral cube, and the objects that its tables describe."""

from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from faintline.cleaning import Cleaning
from faintline.cleaning.continuum import Sliceable
from faintline.config.mask import MaskSection
from faintline.config.paths import File, file_or
from faintline.config.schema import Interval, Numbers, Section
from faintline.core.arrays import Array
from faintline.core.errors import InputError, located
from faintline.pipeline import Injection
from faintline.pipeline.injection import SIGNALS_GHZ, Z_TRUSTED
from faintline.records.cubes import Geometry
from faintline.spectra import FlatGrid, beam_limit, poker_edges


class CubeSection(Section):
    """The `[cube]` table: the files, the channels to measure, and what their headers lack."""

    data: File | Annotated[list[File], Field(min_length=1)]
    noise: Annotated[str | None, file_or("white", "none")] = None
    weights: File | None = None
    weights_hdu: int | str | None = None
    channels_GHz: Numbers | None = None
    band_GHz: Interval | None = None
    hdu: int | str | None = None
    unit: str | None = None
    spectral_unit: str | None = None
    rest_frequency_GHz: float | None = None
    beam_fwhm_arcsec: float | Numbers | None = None
    dish_m: float | None = None
    cards: dict[str, bool | int | float | str] | None = None

    @property
    def splits(self) -> list[str]:
        return [self.data] if isinstance(self.data, str) else self.data

    @property
    def noise_cube(self) -> str | None:
        return None if self.noise in ("white", "none") else self.noise

    @property
    def fit_noise(self) -> bool:
        return len(self.splits) == 1 and self.noise in (None, "white")

    @property
    def overrides(self) -> dict[str, Any]:
        return self.model_dump(
            include={
                "hdu",
                "unit",
                "spectral_unit",
                "rest_frequency_GHz",
                "beam_fwhm_arcsec",
                "dish_m",
                "cards",
            }
        )

    def channels(self, geometry: Geometry, line: str) -> list[int]:
        """By default, those in which `line` lies at a redshift that the sky model covers."""
        if self.channels_GHz:
            if self.band_GHz:
                raise InputError("give channels_GHz or band_GHz, not both")
            return sorted({geometry.channel(nu) for nu in self.channels_GHz})
        low, high = sorted(self.band_GHz or (SIGNALS_GHZ[line] / (1 + Z_TRUSTED), SIGNALS_GHZ[line]))
        nu = geometry.frequencies
        if not (inside := (nu >= low * (1 - 1e-12)) & (nu <= high * (1 + 1e-12))).any():
            hint = "" if self.band_GHz else f", where {line} is at z < 7; set channels_GHz or band_GHz"
            raise InputError(
                f"the channels, at {nu[0]:g} to {nu[-1]:g} GHz, all miss {low:.4g} to {high:.4g} GHz{hint}"
            )
        return np.flatnonzero(inside).tolist()


class CleaningSection(Section):
    """The `[cleaning]` table."""

    method: Literal["arpls", "pca", "none"] = "arpls"
    lam: float | None = None
    components: Annotated[int, Field(ge=1)] = 2

    def build(self) -> Cleaning:
        return Cleaning(self.method, self.lam, self.components)

    def build_for(self, cube: Sliceable, geometry: Geometry, weights: Array | None = None) -> Cleaning:
        """Without `lam`, arPLS takes the one that suits the cube."""
        chosen = self.method == "arpls" and self.lam is None
        return Cleaning.chosen_for(cube, geometry.frequencies, weights) if chosen else self.build()


class SpectraSection(Section):
    """The `[spectra]` table. k is in 1/arcmin, without 2 pi."""

    k_edges: list[float] | None = None
    padding: float = 1.2
    apodisation: float = 0.0
    beta: float = 0.0
    cross_GHz: list[Interval] = []

    def crosses(self, geometry: Geometry) -> list[tuple[int, int]]:
        """The channels of each cross-spectrum, the higher first."""
        with located("cross_GHz"):
            pairs = [sorted(map(geometry.channel, pair)) for pair in self.cross_GHz]
            if any(low == high for low, high in pairs):
                raise InputError("a cross-spectrum takes two different channels")
        return list(dict.fromkeys((high, low) for low, high in pairs))

    def build(self, geometry: Geometry) -> FlatGrid:
        """By default POKER's bins, as far as the widest beam passes 5% of the power."""
        edges: Any = self.k_edges
        if edges is None:
            edges = poker_edges(
                geometry.shape, geometry.pixel_arcsec, beam_limit(geometry.beam_fwhm_arcsec.max())
            )
        return FlatGrid(
            geometry.shape, geometry.pixel_arcsec, edges, self.padding, self.apodisation, self.beta
        )


class TransferSection(Section):
    """The `[transfer]` table: the mock signal that is injected. `injections = 0` means no correction."""

    injections: int | None = None
    line: str = Injection.line
    amplitude: float = Injection.amplitude
    line_width_km_s: float = Injection.line_width_km_s

    def build(self, seed: int) -> Injection | None:
        injection = Injection(self.injections or None, self.line, self.amplitude, self.line_width_km_s, seed)
        return None if self.injections == 0 else injection


class CubeConfig(Section):
    """A config of `faintline measure` for a cube."""

    seed: Annotated[int, Field(ge=0)] = 1
    cube: CubeSection
    cleaning: CleaningSection = CleaningSection()
    mask: MaskSection | None = None
    spectra: SpectraSection = SpectraSection()
    transfer: TransferSection = TransferSection()
