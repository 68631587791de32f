"""A residual prior as `calibrate` makes it: what each of many mock fields left in each spectrum."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from faintline.core.arrays import Array
from faintline.core.display import described
from faintline.records.recipes import Stack, StoredRecipe
from faintline.records.residuals import Spectrum

OF_EVERY_SPECTRUM = ("residual", "residual_shape", "offset")
OF_AUTO_SPECTRA = ("signal", "seen", "whole", "usual", "transfer_shape", "errors", "ripple")
BY_FIELD = ("residual", "signal", "seen", "whole", "usual")
THEORY = "theory"


@dataclass(frozen=True, eq=False)
class EmpiricalPrior:
    """The mock fields' own powers, in Jy^2/sr, for the recipe whose table is `settings`.

    `tables` have a row for each of the `spectra`, of which the auto-spectra come first and alone have all but
    the first three. These have a value for each field, which is a mean over the bins with `bin_weights`:

    residual: what the cleaning and the mask leave of everything but the line and the noise.
    signal: what they leave of the line.
    seen, whole: the line's true power in the area that the mask leaves, and in the whole field.
    usual: `whole`, had the field's drawn parameters been at their means.

    `residual_shape` and `transfer_shape` give the first two in each bin, for a mean of 1. `offset` is a bias
    in each bin that noise leaves, and `errors` are the usual ones of the bins without the line. `ripple` is
    the rms by which the line's bins leave a smooth spectrum, beyond Gaussian errors, as a share of its power.
    If a line model describes the fields' line, `theory` is its prediction of each auto-spectrum's `usual`.

    For 3D spectra each box's monopole is a spectrum, in (Jy/sr)^2 Mpc^3. Its `errors` are only relative, its
    `ripple` is all the bins' scatter about their mean, and a bin whose weight is 0 is not fitted.

    stacks: each field's stack in Jy/sr, as a mean over the noise, or None if they have none.
    error_scale: the scatter that noise gives a spectrum's mean, over its Gaussian error.
    release: the version of faintline that made the prior.
    """

    settings: Mapping[str, Any]
    bin_weights: Array
    spectra: Sequence[Spectrum]
    tables: Mapping[str, Array]
    stacks: Array | None
    error_scale: float
    release: str | None = field(default=None, compare=False)

    def __repr__(self) -> str:
        return described(self, n_fields=self.n_fields, spectra=[spectrum.tag for spectrum in self.spectra])

    @property
    def n_fields(self) -> int:
        """How many mock fields it is from."""
        return self.tables["residual"].shape[1]

    @cached_property
    def recipe(self) -> StoredRecipe:
        """How the fields were measured, and so how data must be."""
        return StoredRecipe.from_table(self.settings)

    @property
    def usual_stack(self) -> Stack | None:
        """That of the median field."""
        return None if self.stacks is None else Stack(float(np.median(self.stacks)), 0.0)

    def shares(self, channels: Sequence[str]) -> Array:
        """What each auto-spectrum counts for in the inverse-variance mean of some named `channels`."""
        chosen = [spectrum.fields[0] in channels for spectrum in self.spectra if spectrum.is_auto]
        weights = np.sum(self.tables["errors"] ** -2.0, axis=1) * chosen
        return weights / weights.sum()

    def joined(self, groups: Mapping[str, Sequence[str]]) -> Self:
        """The prior of the weighted means of some `groups` of channels, which have names of their own."""
        shares = np.array([self.shares(channels) for channels in groups.values()])
        autos = shares.shape[1]
        frequencies = shares @ [spectrum.nu_GHz[0] for spectrum in self.spectra[:autos]]
        spectra = [
            Spectrum((name, name), (nu, nu)) for name, nu in zip(groups, frequencies.tolist(), strict=True)
        ]
        tables = {name: shares @ table[:autos] for name, table in self.tables.items()}
        tables["ripple"] = np.sqrt(shares**2 @ self.tables["ripple"] ** 2)
        return replace(self, spectra=spectra, tables=tables)
