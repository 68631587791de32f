"""The free parameters to which a derived quantity, such as a line's brightness, is proportional."""

import numpy as np

from faintline.analysis.posterior import Posterior
from faintline.records.quantities import Quantity


def line_amplitudes(analysis: Posterior) -> dict[str, str]:
    """The free parameters to which a line's brightness is proportional, each with its line."""
    return {
        name: quantity.line
        for quantity in analysis.quantities.values()
        if quantity.line and quantity.compared
        for name in amplitudes_of(analysis, quantity)
    }


def amplitudes_of(analysis: Posterior, quantity: Quantity) -> list[str]:
    """The one that the quantity declares or, for a user's own line, those that pass a trial."""
    if quantity.amplitude:
        return [quantity.amplitude] if quantity.amplitude in analysis.priors else []
    if function := analysis.sky.functions.get(f"lines.{quantity.line}"):
        free = [name for name in function.parameters if name in analysis.priors]
        return [name for name in free if _scales(analysis, name, quantity)]
    return []


def _scales(analysis: Posterior, name: str, quantity: Quantity) -> bool:
    factors = np.where(np.array(analysis.names) == name, [[1.0], [-0.5]], 1)
    one, other = analysis.derived(factors * analysis.prior.probes(2)[1])[quantity.name]
    return bool(one != 0 and np.isclose(other, -one / 2, rtol=1e-6, atol=0))
