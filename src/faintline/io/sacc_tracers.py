"""What a SACC file's tracers and data types say of its fields, and the tracers that say it of ours."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, Literal
from urllib.parse import quote, unquote

import numpy as np

from faintline.core.arrays import Array
from faintline.core.errors import located
from faintline.io.stated_units import DEFAULT_UNIT, KNOWN_UNITS, in_ghz, map_units, reconciled, unit_for
from faintline.records.tracers import Tracer

_KINDS: Mapping[str, Literal["compton_y", "cmb_lensing"]] = {
    "cmb_tSZ": "compton_y",
    "cmb_convergence": "cmb_lensing",
}
# Scalars, or quantities that are stored as scalars, for which there is no model.
_NOT_MODELLED = re.compile(
    r"galaxy_convergence|shear|polari[sz]ation|size|magnification|velocity|ksz|potential", re.IGNORECASE
)


def is_modelled(point: Any, tracers: Mapping[str, Any]) -> bool:
    """Whether a data point is a harmonic spectrum of two scalar fields of kinds that have a model."""
    if not (len(point.tracers) == 2 and "ell" in point.tags and point.data_type.endswith(("cl_00", "_cl"))):
        return False
    own = [str(tracers[name].quantity) for name in point.tracers if name in tracers]
    return not any(map(_NOT_MODELLED.search, [*own, *_quantities(point.data_type)]))


def describe(points: Sequence[Any], tracers: Mapping[str, Any]) -> dict[str, Tracer]:
    """The fields of these points of which the file says enough to model them."""
    names = dict.fromkeys(name for point in points for name in point.tracers if name in tracers)
    found = {name: _description(tracers[name]) for name in names}
    # A generic n(z) is galaxies, unless the data type says that it stands for something else.
    for data_type, pair in dict.fromkeys((point.data_type, tuple(point.tracers)) for point in points):
        if len(quantities := _quantities(data_type)) != 2:
            continue
        has_nz = [hasattr(tracers.get(name), "nz") for name in pair]
        if has_nz == [quantity.endswith("density") for quantity in reversed(quantities)]:
            quantities.reverse()
        for name, quantity, is_nz in zip(pair, quantities, has_nz, strict=True):
            if is_nz and tracers[name].quantity == "generic" and quantity.startswith("cmb_"):
                found[name] = Tracer(_KINDS[quantity]) if quantity in _KINDS else None
    return {name: tracer for name, tracer in found.items() if tracer}


def units_of(
    tracers: Mapping[str, Any], intensities: Sequence[str], given: str | Mapping[str, str] | None
) -> dict[str, str]:
    """Each tracer's unit. For the fields that can be `intensities`, the file and the user must agree."""
    units = {}
    for name, tracer in tracers.items():
        text = str(getattr(tracer, "map_unit", None) or "none")
        stated, unit = map_units(text), unit_for(name, given)
        # A template has a unit of its own, such as mag, but is read in that of its reference.
        if name in intensities and re.search("Jy|K|W", text):
            unit = reconciled(name, stated, unit) if unit or stated <= set(KNOWN_UNITS) else None
        units[name] = unit or (min(stated) if len(stated) == 1 else DEFAULT_UNIT)
    return units


def _quantities(data_type: str) -> list[str]:
    """The two quantities in a type such as cmbGalaxy_convergenceDensity_cl, or else the type itself."""
    parts = [re.findall("[A-Z]?[a-z]+", part) for part in data_type.split("_")[:-1]]
    if len(parts) != 2 or not all(1 <= len(words) <= 2 for words in parts):
        return [data_type]
    sources, properties = parts
    return [f"{sources[end]}_{properties[end]}".lower() for end in (0, -1)]


def add_tracer(stored: Any, name: str, tracer: Tracer | None, unit: str) -> None:
    plain = {"spin": 0, "ell": np.zeros(1), "beam": np.ones(1), "map_unit": unit}
    if tracer is None:
        stored.add_tracer("Map", name, **plain)
    elif tracer.kind == "intensity":
        nu, transmission = tracer.curve or (np.array([tracer.nu_GHz]), np.ones(1))
        nominal = {"NU0": tracer.nu_GHz}  # a FITS keyword has room for no longer a name
        stored.add_tracer("NuMap", name, nu=nu, bandpass=transmission, metadata=nominal, **plain)
    elif tracer.curve:
        stated = {"NUM": tracer.density_per_deg2, "SET": tracer.sample and quote(tracer.sample)}
        counts = {key: value for key, value in stated.items() if value}
        stored.add_tracer("NZ", name, *tracer.curve, quantity="galaxy_density", metadata=counts)
    else:
        quantity = next(quantity for quantity, kind in _KINDS.items() if kind == tracer.kind)
        stored.add_tracer("Map", name, quantity=quantity, **plain)


def _description(tracer: Any) -> Tracer | None:
    """What the file says of a field, if that is enough to model it."""
    if tracer.quantity in _KINDS:
        return Tracer(_KINDS[tracer.quantity])
    if hasattr(tracer, "nz") and tracer.quantity in ("generic", "galaxy_density"):
        sample = tracer.metadata.get("SET")
        return Tracer.of_galaxies(
            tracer.z, tracer.nz, tracer.metadata.get("NUM"), sample and unquote(str(sample))
        )
    if not hasattr(tracer, "bandpass"):
        return None
    with located(f"'{tracer.name}': nu_unit"):
        nu, transmission = in_ghz(tracer.nu, str(tracer.nu_unit)), tracer.bandpass.astype(float)
    if nu.size == 1:
        return Tracer("intensity", None, float(nu[0]))
    nominal = tracer.metadata.get("NU0") or _nominal_frequency(tracer.name, nu, transmission)
    return Tracer("intensity", (nu, transmission), float(nominal))


def _nominal_frequency(name: str, nu: Array, transmission: Array) -> float:
    """SACC has no place for it. It is the GHz in a name such as planck_545, or else the band's centre."""
    with np.errstate(all="ignore"):
        centre = float(np.trapezoid(nu * transmission, nu) / np.trapezoid(transmission, nu))
    is_wide = np.ptp(nu) > 0.1 * centre  # the number in a narrow channel's name may be its index
    named = [float(digits) for digits in re.findall(r"\d+", name)]
    return next((number for number in named if is_wide and abs(number - centre) < 0.05 * centre), centre)
