"""How a cube is measured: one record for the data, and for the mock fields that calibrate them."""

from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple

import numpy as np

from faintline.cleaning import Cleaning, Interlopers, Masking
from faintline.core.arrays import Flags
from faintline.core.display import described
from faintline.core.errors import InputError, require_type
from faintline.physics.lines import LINES, LINES_GHZ, MOCK_LINES, line_named
from faintline.pipeline.cubes import field_name
from faintline.pipeline.effects import Effects
from faintline.pipeline.estimator import Estimator
from faintline.pipeline.estimator_3d import Estimator3D
from faintline.pipeline.injection import Injection
from faintline.records.cubes import Geometry
from faintline.records.recipes import DIVIDED_OUT, NOT_DIVIDED_OUT, Stack, StoredChannel, StoredRecipe
from faintline.spectra import FlatGrid

Mask = Callable[[int], Flags]
_EDGE_CHANNELS = 5  # further from the band's edge, the cleaning no longer feels it
_BLENDED = 0.01  # lines this close, as [CI] 2-1 and CO(7-6) are, cannot be masked one without the other


class Masks(NamedTuple):
    """Functions of a channel: the pixels that are measured, that the cleaning is shown, and to stack."""

    mask: Mask
    cores: Mask | None = None
    stacked: Mask | None = None


@dataclass(frozen=True, eq=False)
class Recipe:
    """What `measure` does to a cube, and `calibrate` to each mock field.

    geometry: the cube's voxels and beams, such as `cube.geometry`.
    cleaning: how the continuum is removed: by default, or if None, as suits the data.
    masking: which galaxies of a catalogue are masked, or None for no mask.
    line: the line that is measured, such as "CII" or "CO21".
    estimator: which angular spectra are measured, and how.
    effects: the instrument's spectral response, gain errors and filter.
    power_3d: which 3D spectra are measured, if any. There are then no angular ones, unless `estimator`
        names channels or bins.

    The indices of the angular `channels` and `crosses`, their `grid` of bins, and the `bands`, which are each
    box's channels by line, follow from these.
    """

    geometry: Geometry
    cleaning: Cleaning = Cleaning("auto")  # noqa: RUF009 (it is frozen)
    masking: Masking | None = field(default_factory=Masking)
    line: str = Injection.line
    estimator: Estimator = field(default_factory=Estimator)
    effects: Effects = field(default_factory=Effects)
    power_3d: Estimator3D | None = None
    channels: list[int] = field(init=False)
    crosses: list[tuple[int, int]] = field(init=False)
    grid: FlatGrid = field(init=False)
    bands: list[dict[str, slice]] = field(init=False)

    def __post_init__(self) -> None:
        require_type(Geometry, "geometry", self.geometry)
        require_type(Estimator, "estimator", self.estimator)
        require_type(Effects, "effects", self.effects)
        object.__setattr__(self, "cleaning", self.cleaning or Cleaning("auto"))
        require_type(Cleaning, "cleaning", self.cleaning)
        if self.masking is not None:
            require_type(Masking, "masking", self.masking)
        is_angular = self.power_3d is None or self.estimator.is_stated
        line_named(self.line, MOCK_LINES if is_angular else LINES)
        object.__setattr__(self, "bands", self._bands())
        channels = self.estimator.channels(self.geometry, self.line) if is_angular else []
        object.__setattr__(self, "channels", channels)
        object.__setattr__(self, "crosses", self.estimator.crosses(self.geometry))
        object.__setattr__(
            self, "grid", self.estimator.grid(self.geometry.select(channels or sorted(self.kept)))
        )

    def _bands(self) -> list[dict[str, slice]]:
        if self.power_3d is None:
            return []
        require_type(Estimator3D, "power_3d", self.power_3d)
        if self.masking and self.line in (self.masking.lines or ()):
            raise InputError(f"the mask's lines include {self.line}, whose 3D spectrum would be masked away")
        return self.power_3d.bands(self.geometry, self.line)

    @property
    def kept(self) -> list[int]:
        """The indices of every channel that is measured. The angular spectra's come first."""
        every = range(self.geometry.frequencies.size)
        boxed = (channel for band in self.bands for part in band.values() for channel in every[part])
        crossed = (channel for pair in self.crosses for channel in pair)
        return list(dict.fromkeys([*self.channels, *crossed, *boxed]))

    def __repr__(self) -> str:
        steps = {"cleaning": str(self.cleaning), "masking": self.masking}
        sizes = {"channels": len(self.channels), "bins": self.grid.k_edges.size - 1}
        if self.bands:
            sizes = (sizes if self.channels else {}) | {"boxes": len(self.bands)}
        return described(self, shape=self.geometry.cube_shape, line=self.line, **steps, **sizes)

    @property
    def alters_the_sky(self) -> bool:
        """Whether the cleaning, the spectral response or a filter takes any of the signal."""
        return self.cleaning.method != "none" or len(self.effects.response) > 1 or bool(self.effects.filter_k)

    def redshift(self, channel: int) -> float:
        """The line's redshift in the `channel` with this index."""
        return LINES_GHZ[self.line] / self.geometry.frequencies[channel] - 1

    def masks(self, sources: Interlopers, *, periodic: bool, covered: Flags | None = None) -> Masks:
        """The masks over `sources`. `periodic` wraps their discs round the map's edges.

        Only the (y, x) pixels that their catalogue has `covered` are measured.
        """
        if (masking := self.masking) is None:
            raise InputError("the recipe has no masking, so it takes no catalogue")
        interlopers = masking.lines_GHz(self.line)

        def lines_GHz(channel: int) -> list[float]:
            """The galaxies that give a box its signal stay."""
            boxed = (each for band in self.bands for each in band.items())
            own = [LINES_GHZ[line] for line, part in boxed if part.start <= channel < part.stop]
            return [rest for rest in interlopers if all(abs(rest / each - 1) > _BLENDED for each in own)]

        options: dict[str, Any] = {
            "radius_sigma": masking.radius_sigma,
            "widening": masking.widening,
            "periodic": periodic,
            "neighbours": self.effects.neighbours,
        }

        def by_channel(method: Callable[..., Flags], **keys: Any) -> Mask:
            return lambda channel: method(channel, lines_GHz=lines_GHz(channel), **keys)

        discs, stacked = by_channel(sources.mask, **options), by_channel(sources.stacked, periodic=periodic)
        # Unlike arPLS, a linear fit would spread even the wings of a bright line over the other channels.
        cores = discs if self.cleaning.is_linear else by_channel(sources.cores, **options)
        return Masks(discs if covered is None else lambda channel: covered & discs(channel), cores, stacked)

    def stored(
        self,
        noise_Jy_sr: Mapping[int, Any],
        *,
        corrected: bool = False,
        footprint: float = 1.0,
        stack: Stack | None = None,
    ) -> StoredRecipe:
        """As files hold it, with `noise_Jy_sr`, the rms that was found in each cleaned channel, by index.

        The spectra were `corrected` if the cleaning's transfer was divided out of them. The data fill the
        share `footprint` of the maps, and `stack` is their own.
        """
        geometry, grid = self.geometry, self.grid
        last = geometry.frequencies.size - 1
        channels = {
            field_name(geometry.frequencies[channel]): StoredChannel(
                round(float(geometry.beam_fwhm_arcsec[channel]), 3),
                int(min(channel, last - channel, _EDGE_CHANNELS)),
                noise,
            )
            for channel, noise in noise_Jy_sr.items()
        }
        return StoredRecipe(
            line=self.line,
            channel_GHz=float(f"{np.median(geometry.channel_widths):.6g}"),
            pixel_arcsec=float(f"{geometry.pixel_arcsec:.6g}"),
            area_deg2=float(f"{footprint * geometry.area_deg2:.4g}"),
            k_edges=grid.k_edges.tolist(),
            padding=float(grid.padding),
            apodisation=float(grid.apodisation),
            beta=float(grid.beta),
            cleaning=str(self.cleaning),
            source_mJy=float(self.cleaning.masked_from_mJy),
            **asdict(self.effects),
            **(_stored_masking(self.masking) if self.masking else {}),
            noise_bias=str(self.estimator.noise),
            transfer=DIVIDED_OUT if corrected else NOT_DIVIDED_OUT,
            channels=channels,
            stack_Jy_sr=tuple(stack or ()),
        )


def _stored_masking(masking: Masking) -> dict[str, Any]:
    error, limits = masking.redshift_error, masking.mass_limits
    return {
        "radius_sigma": float(masking.radius_sigma),
        "redshift_error": error if isinstance(error, str) else float(error),
        "widening": float(masking.widening) if error else 0.0,
        "mass_limits_z": list(map(float, limits.z_max)) if limits else [],
        "mass_limits_log10_M": list(map(float, limits.log10_M)) if limits else [],
        "masked_lines": ", ".join(sorted(masking.lines)) if masking.lines else "CO and [CI]",
    }
