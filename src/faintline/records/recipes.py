"""A cube's recipe as bandpowers and priors store it, and the one test of whether two are the same."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import MISSING, Field, asdict, dataclass, field, fields
from typing import Any, NamedTuple, Self

import numpy as np

from faintline.core.arrays import Array, Indices
from faintline.core.display import short_repr
from faintline.core.errors import InputError
from faintline.physics.beams import ELL_PER_K
from faintline.physics.lines import LINES_GHZ

DIVIDED_OUT, NOT_DIVIDED_OUT = "divided out", "not divided out"
NO_CLEANING = "no cleaning"
_METADATA_KEY = "settings"
_NO_INJECTIONS = "set transfer.injections = 0 (in Python, injection=None)"
_LEAST_STACKED = 10  # channels
_STACK_LAG = 3  # channels this far apart share no galaxy's line


def _compared(tolerance: float = 1e-4, remedy: str = "measure and calibrate with the same settings") -> Any:
    """A field's metadata: the share by which two recipes may differ in it, and what to do if they differ."""
    return {"tolerance": tolerance, "remedy": remedy}


class Stack(NamedTuple):
    """The cleaned intensity at the lines of the faintest catalogued galaxies, and its error, in Jy/sr."""

    value: float
    error: float

    @classmethod
    def of(cls, by_channel: Array) -> "Stack | None":
        """The median of the channels' own means, which are NaN where there is no galaxy. None if few are."""
        means = by_channel[np.isfinite(by_channel)]
        if means.size < _LEAST_STACKED:
            return None
        # A Gaussian's median has 1.253 times the error of its mean, and its differences a MAD of 0.954 sigma.
        scatter = np.median(np.abs(means[_STACK_LAG:] - means[:-_STACK_LAG])) / 0.954
        return cls(float(np.median(means)), float(1.253 * scatter / np.sqrt(means.size)))


@dataclass(frozen=True)
class StoredChannel:
    """`noise_Jy_sr` is the rms of the cleaned map's white noise. A prior has the range that it holds for."""

    beam_fwhm_arcsec: float = field(metadata=_compared(0.03))
    channels_from_edge: int
    noise_Jy_sr: Any


@dataclass(frozen=True, kw_only=True)
class StoredRecipe:
    """All that decides what a measurement leaves in the spectra, from `Recipe.stored`.

    A field is stored and compared by being listed here. One at its default is not written, so a new field
    takes as its default what earlier files were made with. Those that are None mean no mask.
    `stack_Jy_sr` is no setting, but the data's `Stack`.

    A recipe of 3D spectra has the centres of the end channels of the cube and of each box, in `cube_GHz` and
    `boxes_GHz`, and the boxes' distances in `fiducial_Mpc`. Its k is in 1/Mpc, and its `channels` are boxes.
    """

    line: str = "CII"
    cube_GHz: Sequence[float] = ()
    boxes_GHz: Sequence[float] = ()
    fiducial_Mpc: Sequence[float] = ()
    k_par_min: float = 0.0
    second_line: str = ""
    channel_GHz: float = field(metadata=_compared(0.01))
    pixel_arcsec: float = field(metadata=_compared(0.03))
    area_deg2: float = field(metadata=_compared(0.2))
    k_edges: list[float]
    padding: float
    apodisation: float
    beta: float
    cleaning: str
    source_mJy: float = 0.0
    response: Sequence[float] = (1.0,)
    gain_error: float = 0.0
    filter_k: Sequence[float] = ()
    filter_transfer: Sequence[float] = ()
    radius_sigma: float | None = None
    redshift_error: float | str | None = None
    widening: float | None = None
    mass_limits_z: list[float] | None = None
    mass_limits_log10_M: list[float] | None = None
    masked_lines: str | None = None
    noise_bias: str
    transfer: str = field(metadata=_compared(remedy=f"{_NO_INJECTIONS}, since the prior holds the transfer"))
    channels: Mapping[str, StoredChannel]
    stack_Jy_sr: Sequence[float] = ()

    __repr__ = short_repr

    @classmethod
    def from_table(cls, table: Mapping[str, Any], *, masked: bool = False) -> Self:
        """The inverse of `table`. A KeyError names what is missing; if `masked`, a mask must be there."""
        needed = (MISSING, None) if masked else (MISSING,)
        values = {key.name: table[key.name] for key in fields(cls) if key.default in needed}
        values["channels"] = {
            name: StoredChannel(*(own[key.name] for key in fields(StoredChannel)))
            for name, own in table["channels"].items()
        }
        if unknown := table.keys() - {key.name for key in fields(cls)}:
            raise InputError(f"its recipe has the unknown key '{min(unknown)}'; upgrade faintline to read it")
        values |= {
            key.name: tuple(table.get(key.name, key.default))
            for key in fields(cls)
            if isinstance(key.default, tuple)
        }
        return cls(**{**table, **values})

    @classmethod
    def from_metadata(cls, metadata: Mapping[str, str]) -> Self:
        """The recipe that bandpowers with this `metadata` were measured by."""
        if _METADATA_KEY not in metadata:
            raise InputError(
                "the data do not say how they were measured; use the file of `faintline measure`"
            )
        try:
            return cls.from_table(json.loads(metadata[_METADATA_KEY]))
        except (AttributeError, KeyError, TypeError, json.JSONDecodeError):
            raise InputError("the data's record of how they were measured is damaged") from None

    @classmethod
    def uncorrected_in(cls, metadata: Mapping[str, str]) -> list[str]:
        """What took signal from data with this `metadata` and was not divided out, as far as they say."""
        if _METADATA_KEY not in metadata or (recipe := cls.from_metadata(metadata)).transfer == DIVIDED_OUT:
            return []
        steps = {
            f"the cleaning ({recipe.cleaning})": recipe.cleaning != NO_CLEANING,
            "the spectral response": len(recipe.response) > 1,
            "the filter": len(recipe.filter_k) > 0,
        }
        return [name for name, took_signal in steps.items() if took_signal]

    def redshift(self, nu_GHz: float) -> float:
        """That of the line at an observed frequency."""
        return LINES_GHZ[self.line] / nu_GHz - 1

    @property
    def in_3d(self) -> bool:
        """Whether it is that of 3D spectra, and not of the channels' angular ones."""
        return bool(self.boxes_GHz)

    def bins(self, k: Array) -> Indices:
        """The bin that holds each k, in 1/arcmin."""
        return np.searchsorted(self.k_edges, k) - 1

    def bins_of(self, data: Any) -> Indices:
        """The bin of each row of `data`, which are `Bandpowers`, or in 3D `Multipoles`."""
        return self.bins((data.k_min + data.k_max) / 2 if self.in_3d else data.ell / ELL_PER_K)

    def table(self) -> dict[str, Any]:
        """As a prior holds it."""
        values = asdict(self)
        return {key.name: values[key.name] for key in fields(self) if values[key.name] != key.default}

    def metadata(self) -> dict[str, str]:
        """As bandpowers hold it."""
        return {_METADATA_KEY: json.dumps(self.table())}

    def check(self, measured: Self, channels: Iterable[str]) -> None:
        """Refuse data whose `channels` were `measured` in another way than this, a prior's, holds for."""
        # Masking bright sources that the mock fields did not only makes the data more like most of them.
        free = ("channels", "stack_Jy_sr") if self.source_mJy else ("channels", "stack_Jy_sr", "source_mJy")
        for key in fields(self):
            if key.name not in free:
                _require_alike(key, self, measured)
        for name in channels:
            own, theirs = self.channels[name], measured.channels[name]
            for key in fields(own):
                if key.name != "noise_Jy_sr":
                    _require_alike(key, own, theirs, f" at {name}")
            low, high = own.noise_Jy_sr
            if not low <= theirs.noise_Jy_sr <= high:
                raise InputError(
                    f"the cleaned map at {name} has white noise of {theirs.noise_Jy_sr:.3g} Jy/sr, "
                    f"but the prior holds for {low:.3g} to {high:.3g}; "
                    "calibrate with this cube's config as the `measurement`"
                )


def _require_alike(key: Field[Any], prior: object, data: object, where: str = "") -> None:
    own, measured = getattr(prior, key.name), getattr(data, key.name)
    rule = key.metadata or _compared()
    if isinstance(own, str | None) or isinstance(measured, str | None) or np.shape(own) != np.shape(measured):
        alike = own == measured
    else:
        alike = np.allclose(measured, own, rtol=rule["tolerance"], atol=0)
    if not alike:
        raise InputError(
            f"the prior holds for {key.name}{where} = {own!r}, but the data were measured with {measured!r}; "
            + rule["remedy"]
        )
