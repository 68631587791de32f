"""HEALPix maps and catalogues in Python: `mock_sphere` draws them, and `measure_maps` measures any."""

from collections.abc import Mapping, Sequence
from numbers import Integral

from faintline.analysis.map_spectra import MapSpectra
from faintline.core.errors import require_type
from faintline.core.progress import Report, silent
from faintline.io.objects import objects_of
from faintline.physics.instruments import Instrument
from faintline.physics.milky_way import MilkyWay
from faintline.pipeline.sphere_inputs import ObservedCatalogue, ObservedMap, SkyMask
from faintline.pipeline.sphere_joining import join
from faintline.pipeline.sphere_mocks import MockMaps, mock_sphere
from faintline.pipeline.sphere_settings import CleanedMap, Pairing, SphereSettings
from faintline.records.healpix import Frame, SkyMap
from faintline.records.measurements import Bandpowers
from faintline.simulation.sphere_survey import MockCatalogue, SphereSurvey

__all__ = [
    "CleanedMap",
    "Instrument",
    "MapSpectra",
    "MilkyWay",
    "MockCatalogue",
    "MockMaps",
    "ObservedCatalogue",
    "ObservedMap",
    "SkyMap",
    "SkyMask",
    "SphereSurvey",
    "measure_maps",
    "mock_sphere",
    "objects_of",
]


def measure_maps(
    maps: Mapping[str, ObservedMap],
    catalogues: Mapping[str, ObservedCatalogue] | None = None,
    masks: Sequence[SkyMask] = (),
    *,
    ell_edges: Sequence[int] | None = None,
    pairs: Sequence[str | tuple[str, str]] | None = None,
    nside: int | None = None,
    ell_max: int | None = None,
    near_tracers: bool = SphereSettings.near_tracers,
    simulations: int | Sequence[Bandpowers] | None = None,
    cleaned: Mapping[str, CleanedMap] | None = None,
    frame: Frame | None = None,
    seed: int = 1,
    report: Report = silent,
) -> MapSpectra:
    """The spectra of `maps` under the product of `masks`, and of `catalogues`, with windows and a covariance.

    The bins of `ell_edges` are [low, high); by default about 16, to 2 nside or to where a beam fades.
    `pairs` are the spectra to fit, as ["p545 x qso"] or [("p545", "qso")]; by default each map with each
    catalogue or lensing map. `nside` is that of the maps' mask, by default the coarsest map's, and `ell_max`
    ends the transforms. With `near_tracers`, maps are cut to within 3 degrees of the catalogues' sky.

    The covariance is analytic, unless `simulations` is a number of Gaussian skies to draw from `seed`, or a
    list of the `all_spectra` of your own. `cleaned` names maps to make from others. `frame` is that of maps
    and masks that state none. `report(stage, share)` is told of the progress.
    """
    maps, catalogues, masks = dict(maps), dict(catalogues or {}), list(masks)  # `join` empties these
    cleaned = cleaned or {}
    require_type(ObservedMap, "maps", *maps.values())
    require_type(ObservedCatalogue, "catalogues", *catalogues.values())
    require_type(SkyMask, "masks", *masks)
    require_type(CleanedMap, "cleaned", *cleaned.values())
    listed = pairs if pairs is None or isinstance(pairs, str) else [*map(_as_text, pairs)]
    settings = SphereSettings(ell_edges, ell_max, nside, listed, near_tracers, _named(simulations))
    Pairing(maps, catalogues, listed).check(masks, cleaned)
    return MapSpectra(join(maps, catalogues, masks, settings, frame, report), settings, cleaned, seed, report)


def _as_text(pair: str | tuple[str, str]) -> str:
    return pair if isinstance(pair, str) else " x ".join(pair)


def _named(simulations: int | Sequence[Bandpowers] | None) -> int | dict[str, Bandpowers] | None:
    if simulations is None:
        return None
    if isinstance(simulations, int | Integral):
        return int(simulations)
    require_type(Bandpowers, "simulations", *simulations)
    return {f"simulations[{place}]": each for place, each in enumerate(simulations)}
