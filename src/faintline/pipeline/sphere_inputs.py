"""The HEALPix maps, masks and catalogues that a measurement takes, each checked by itself."""

from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Literal, get_args

import numpy as np

from faintline.cleaning.sky_masks import check_apodisation
from faintline.core.display import short_repr
from faintline.core.errors import InputError, located, suggest
from faintline.io.map_units import usual_spelling
from faintline.io.objects import objects_of
from faintline.physics.bands import Band
from faintline.physics.instruments import Instrument
from faintline.pipeline.overdensity import MIN_COMPLETENESS
from faintline.records import healpix
from faintline.records.healpix import SkyMap
from faintline.records.objects import Objects

Kind = Literal["intensity", "template", "compton_y", "cmb_lensing"]


@dataclass(frozen=True, eq=False)
class ObservedMap:
    """A `sky_map`, and the `instrument` whose beam is to be divided out. `Instrument()` has none.

    An intensity has a `band`. Pixels that are NaN, UNSEEN or equal to `blank` have no data; `blank = "none"`
    says that zeros and the like are sky. `beam_source` names a tabulated beam in the summary.

    kind: what the map is of.
    unit: that of an intensity, by default the header's, with which it must agree: Jy/sr, kJy/sr, MJy/sr,
        K_CMB, mK_CMB or uK_CMB. Rayleigh-Jeans and per-beam maps are refused.
    reference: for a template, the map whose dust it traces. Without one it keeps its own unit, and is not
        fitted.
    scale [Jy/sr]: the reference's intensity for one of the template's units. By default it is the slope
        between the two maps.
    pixel_window: false if the pixels are samples of the sky, or if the beam holds their window.
    weighted: whether the map has been multiplied by the masks. A map that looks so must say.
    apodise_deg [deg]: the width of the taper around pixels with no data.
    """

    sky_map: SkyMap
    instrument: Instrument
    band: Band | None = None
    _: KW_ONLY
    kind: Kind = "intensity"
    unit: str | None = None
    reference: str | None = None
    scale: float | None = None
    pixel_window: bool = True
    weighted: bool | None = None
    blank: float | Literal["none"] | None = None
    apodise_deg: float = 0.0
    beam_source: str = "from a table"

    __repr__ = short_repr

    def __post_init__(self) -> None:
        if self.kind not in get_args(Kind):
            raise InputError(f"unknown kind '{self.kind}'; {suggest(self.kind, get_args(Kind))}")
        refuse_keys(self, "intensity", "band", "unit")
        refuse_keys(self, "template", "reference", "scale")
        if self.kind == "intensity" and not isinstance(self.band, Band):
            raise InputError('give a band, such as Band.planck(545), or a kind such as "template"')
        if not isinstance(self.instrument, Instrument):
            raise InputError("give the beam as an Instrument, such as Instrument(beam_arcmin=5)")
        if self.scale is not None and not (self.reference and self.scale):
            raise InputError("scale is the Jy/sr in the reference band for one unit, so it needs both")
        if isinstance(self.blank, str) and self.blank != "none":
            raise InputError(f'blank is a number or "none", not "{self.blank}"')
        check_apodisation(self.apodise_deg)
        object.__setattr__(self, "sky_map", _with_nan(self.sky_map, self.blank))


@dataclass(frozen=True, eq=False)
class SkyMask:
    """A `sky_map` of weights for all the maps.

    apodise_deg [deg]: the distance over which the mask rises from its zeros, as NaMaster's C2 taper does.
    """

    sky_map: SkyMap
    apodise_deg: float = 0.0

    __repr__ = short_repr

    def __post_init__(self) -> None:
        check_apodisation(self.apodise_deg)
        mask = _with_nan(self.sky_map)
        weights = np.nan_to_num(mask.values)
        with located(mask.source or "sky_map"):
            if weights.min() < -1e-6 * weights.max():  # more than the rounding of a smoothed mask
                raise InputError(f"a mask holds weights, but this goes down to {weights.min():g}")
            if not weights.max() > 0:
                raise InputError("the mask is empty: it is zero everywhere")
        object.__setattr__(self, "sky_map", replace(mask, values=np.maximum(weights, 0, out=weights)))


@dataclass(frozen=True, eq=False)
class ObservedCatalogue:
    """Galaxies, and a map of their `completeness` from 0 to 1, in any stated frame.

    `objects` is a table with equatorial ra and dec in degrees, and perhaps weight and redshift. `objects_of`
    makes them from other columns.

    min_completeness: pixels that are less complete than this are masked.
    apodise_deg [deg]: the width of the taper around them.
    nside: the resolution at which objects are counted, by default at least the last multipole. For a mock
        whose objects were spread evenly within pixels, give their nside; those of `faintline mock` are
        recognised.
    """

    objects: Objects
    completeness: SkyMap
    min_completeness: float = MIN_COMPLETENESS
    apodise_deg: float = 0.0
    nside: int | None = None

    __repr__ = short_repr

    def __post_init__(self) -> None:
        if not 0 < self.min_completeness <= 1:
            raise InputError(f"min_completeness must be above 0 and at most 1, not {self.min_completeness:g}")
        check_apodisation(self.apodise_deg)
        object.__setattr__(self, "completeness", _with_nan(self.completeness))
        if self.completeness.frame is None:
            raise InputError('the completeness needs its frame, as in SkyMap(values, "equatorial")')
        if not isinstance(self.objects, Objects):
            object.__setattr__(self, "objects", objects_of(self.objects))


def refuse_keys(described: Any, kind: Kind, *keys: str) -> None:
    """Refuse `keys` that belong to maps of one `kind` in the description of another."""
    given = [key for key in keys if getattr(described, key) is not None]
    if given and described.kind != kind:
        raise InputError(f'{given[0]} belongs to kind = "{kind}", and this map\'s is "{described.kind}"')


def _with_nan(sky: SkyMap, blank: float | str | None = None) -> SkyMap:
    """The map as a file's reader would give it. Its values are copied only if they must change."""
    if not isinstance(sky, SkyMap):
        raise InputError('give each map as a SkyMap, such as SkyMap(values, "galactic", "MJy/sr")')
    healpix.check_frame(sky.frame)
    values = healpix.as_pixels(sky.values)
    healpix.check_nside(healpix.nside_of(values))
    missing = healpix.bad_pixels(values)
    if blank not in (None, "none"):
        missing |= values == blank
    if not np.isnan(values[missing]).all():
        values = np.where(missing, np.nan, values)
    return replace(sky, values=values, unit=usual_spelling(str(sky.unit)))
