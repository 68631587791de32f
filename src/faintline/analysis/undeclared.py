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
    found = {}
    for name in names:
        if line := re.fullmatch("b?I_(.+)", name):
            pair = line_quantities(line[1], math.nan if z_pivot is None else z_pivot)
            quantity = next(each for each in pair if each.name == name)
            found[name] = replace(quantity, z=None, note="") if z_pivot is None else quantity
        elif name.startswith("P_CII_"):
            found[name] = replace(_POWER, name=name, compared=not name.startswith("P_CII_mean_"))
    return found


def undeclared_nuisances(names: Iterable[str]) -> list[str]:
    """Those of `names` that a masked fit brings with it."""
    return [name for name in names if name.startswith(("u_", "total_"))]
