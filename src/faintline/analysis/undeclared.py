"""The meaning of columns in files that declare none: those of earlier releases, and of other samplers.

This is the only place that reads a meaning from a name. A new quantity needs no entry here.
"""

import math
import re
from collections.abc import Iterable
from dataclasses import replace

from faintline.records.quantities import Quantity
from faintline.theory.observables.means import line_quantities

_POWER = Quantity("", "", "Jy^2/sr", "CII", headline=True, triangle="before", note="Powers are in Jy^2/sr.")


def undeclared_quantities(names: Iterable[str], z_pivot: float | None) -> dict[str, Quantity]:
    """The line intensities and masked powers among `names`."""
    found, names = {}, list(names)
    for name in names:
        if line := re.fullmatch("b?I_(.+)", name):
            # Only a cube's line has a shot power beside it. It is at that cube's unknown redshift.
            of_cube = f"P_shot_{line[1]}" in names
            z = None if of_cube else z_pivot
            own = line[1].partition("_")[0] if of_cube else line[1]
            quantity = line_quantities(own, math.nan if z is None else z)[name.startswith("b")]
            found[name] = replace(quantity, name=name, z=z, note="" if z is None else quantity.note)
        elif name.startswith("P_CII_"):
            found[name] = replace(_POWER, name=name, compared=not name.startswith("P_CII_mean_"))
    return found


def undeclared_nuisances(names: Iterable[str]) -> list[str]:
    """Those of `names` that a masked fit brings with it."""
    return [name for name in names if name.startswith(("u_", "total_"))]
