"""The `[likelihoods.*]` tables of a config, and the likelihoods that they describe."""

from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal, TypeAlias

from pydantic import Field

from faintline.config.data import BandpowerDataSection, DataSection, FieldDataSection, by_pair, cut, selected
from faintline.config.fields import CosmologySection
from faintline.config.keys import Keys, without
from faintline.config.line_likelihoods import LuminosityFunctionSection, SpectralShotSection
from faintline.config.paths import File
from faintline.config.schema import Interval, Setting, setting_or
from faintline.core.errors import InputError, located
from faintline.io import measurements, sacc
from faintline.io.priors import read_prior
from faintline.likelihoods import (
    BandpowerLikelihood,
    Likelihood,
    MaskedLineLikelihood,
    MeanIntensityLikelihood,
    Power3DLikelihood,
    StarFormationLikelihood,
    TomographyLikelihood,
)
from faintline.likelihoods.linear import LinearLikelihood
from faintline.likelihoods.sed import cross_powers
from faintline.records.measurements import Bandpowers, Tomography
from faintline.records.power_spectra import PowerQuantity
from faintline.theory import LineCube, Sky


class LinearSection(
    Keys[Annotated[LinearLikelihood, without("n_simulations", "limber", "rsd", "line_shot_noise")]]
):
    """The `linear` table of a likelihood, which takes the place of the halo model."""

    lines: dict[str, Annotated[Any, setting_or(dict[str, Setting])]]

    def build(
        self, data: Bandpowers | Tomography, n_simulations: int | None, **switches: bool | None
    ) -> LinearLikelihood:
        """`switches` hold any `limber`, `rsd` and `line_shot_noise`."""
        return self.make(data=data, modes=self.modes, n_simulations=n_simulations, **switches)


class BandpowersSection(BandpowerDataSection):
    """Angular power spectra of pairs of fields, in bins of multipole.

    shot_noise [the data's]: a constant C_ell for some pairs, as in `{ "p545 x p545" = "sn" }`. It stands for
        all of that pair's shot noise; see docs/model.md#shot-noise.
    line_shot_noise: true adds the lines' shot noise to those constants too, and false leaves it out
        everywhere.
    dust_shot_noise: for a pair that has both a flux cut and a constant, whether the dust's shot noise is
        added to the constant.
    limber: true keeps Limber's approximation, and false corrects every row. By default it is corrected where
        it fails; see docs/model.md#beyond-limber.
    rsd: false leaves redshift-space distortions out of that correction, and true corrects every row.
    transition: scales the correction between the one- and two-halo terms; see
        docs/model.md#between-one-and-two-haloes.
    linear: fits lines over a free continuum, in place of the halo model; see
        docs/forecasting.md#a-line-with-no-halo-model.
    """

    kind: Literal["bandpowers"]
    shot_noise: dict[str, Setting] = {}
    line_shot_noise: bool | None = None
    dust_shot_noise: bool | None = None
    limber: bool | None = None
    rsd: bool | None = None
    transition: Setting = 0.0
    linear: LinearSection | None = None

    def likelihood(self, data: Bandpowers, sky: Sky) -> Likelihood[Any]:
        data = self._as_fitted(data, sky)
        # Beside limber = true, rsd = false says nothing, and checkpoints do not record it.
        rsd = None if self.limber and not self.rsd else self.rsd
        if self.linear:
            if self.shot_noise or self.transition or self.dust_shot_noise:
                raise InputError(
                    "the linear model has no shot_noise constants, dust_shot_noise or transition"
                )
            switches = {"limber": self.limber, "rsd": rsd, "line_shot_noise": self.line_shot_noise}
            return self.linear.build(cross_powers(sky, data), self.n_simulations, **switches)
        with located("shot_noise"):
            shot_noise = by_pair(self.shot_noise)
        return BandpowerLikelihood(
            data,
            shot_noise,
            rsd,
            limber=self.limber,
            line_shot_noise=self.line_shot_noise,
            dust_shot_noise=self.dust_shot_noise,
            transition=self.transition,
            n_simulations=self.n_simulations,
        )


class TomographySection(FieldDataSection):
    """The bias times dI/dz of each field, in bins of redshift.

    linear: fits lines over a free continuum, in place of the halo model; see
        docs/forecasting.md#a-line-with-no-halo-model.
    """

    kind: Literal["tomography"]
    linear: LinearSection | None = None

    def build(self, folder: Path, sky: Sky) -> Likelihood[Any]:
        data = self._read_fields(folder, sky, measurements.read_tomography)
        if self.linear:
            return self.linear.build(data, self.n_simulations)
        return TomographyLikelihood(data, n_simulations=self.n_simulations)


class MeanIntensitySection(FieldDataSection):
    """The mean of each field over the sky."""

    kind: Literal["mean_intensity"]

    def build(self, folder: Path, sky: Sky) -> MeanIntensityLikelihood:
        data = self._read_fields(folder, sky, measurements.read_mean_levels)
        return MeanIntensityLikelihood(data, n_simulations=self.n_simulations)


class Power3DSection(FieldDataSection):
    """3D power spectra of cubes and galaxies; see docs/power_3d.md.

    h: the authors' h, if the table is in h/Mpc and (Mpc/h)^3.
    quantity: what the values are. "Delta2" is k^3 P / 2 pi^2, with k at each bin's centre.
    fiducial: the cosmology that placed the data, if its distances are not the model's.
    sigma_z: the rms redshift error of some galaxy fields, as in `{ euclid = 0.002 }`.
    rsd: false leaves out Kaiser's redshift-space distortions.
    """

    kind: Literal["power_3d"]
    h: float | None = None
    quantity: PowerQuantity = "P"
    fiducial: CosmologySection | None = None
    sigma_z: dict[str, float] = {}
    rsd: bool = True

    def build(self, folder: Path, sky: Sky) -> Power3DLikelihood:
        cubes = [name for name, entry in sky.fields.items() if isinstance(entry, LineCube)]
        only = cubes[0] if len(cubes) == 1 else None
        reader = partial(measurements.read_power_spectra, h=self.h, quantity=self.quantity, field=only)
        data = self._read_fields(folder, sky, reader)
        with located("fiducial"):
            fiducial = self.fiducial.make() if self.fiducial else None
        return Power3DLikelihood(data, fiducial, self.sigma_z, self.rsd, n_simulations=self.n_simulations)


class MaskedLineSection(DataSection):
    """The spectra of a masked cube, with a prior on what the mask leaves; see docs/calibration.md.

    data: the `bandpowers.fits` of `faintline measure`, or its `power_3d.csv`.
    prior: the `prior.toml` of `faintline calibrate`.
    fields: keeps only the spectra of these channels or boxes, as in `["237GHz"]` or `["map_2"]`.
    ell_range: keeps the bins in this range of multipoles, which are 21600 k.
    residuals: false takes the interlopers and the continuum to be gone, which shows the bias of ignoring
        them.
    z_edges: joins the channels in each of these bins of redshift into one spectrum. By default up to 16
        channels are fitted apart, and more in up to four bins.
    positive: keeps the line's amplitudes above zero, as an upper limit needs.
    line_model: whether the line's power comes from its `[lines]` table. By default it does if there is one,
        and otherwise each spectrum has a power of its own.
    """

    kind: Literal["masked_cii"]
    prior: File
    fields: list[str] | None = None
    ell_range: Interval | None = None
    residuals: bool = True
    z_edges: list[float] | None = None
    positive: bool = False
    line_model: bool | None = None

    def build(self, folder: Path, sky: Sky) -> MaskedLineLikelihood:
        if self.n_simulations:
            raise InputError("n_simulations: the prior already allows for its finite number of fields")
        prior, data = read_prior(folder / self.prior), self._spectra(folder)
        with located(f"{self.data} with {self.prior}"):
            return MaskedLineLikelihood(
                data, prior, self.residuals, self.z_edges, self.positive, self.line_model
            ).in_sky(sky)

    def _spectra(self, folder: Path) -> Any:
        if Path(self.data).suffix.lower() != ".csv":
            return cut(selected(self._read(folder, sacc.read_sacc), self.fields, self.data), self.ell_range)
        if self.ell_range or self.covariance:
            raise InputError("3D spectra take no ell_range or covariance with a residual prior")
        return selected(self._read(folder, measurements.read_power_spectra), self.fields, self.data)


class StarFormationSection(DataSection):
    """The star-formation rate density at some redshifts.

    imf: the initial mass function that the data assume: "salpeter" or "chabrier".
    """

    kind: Literal["sfrd"]
    imf: str = StarFormationLikelihood.imf

    def build(self, folder: Path, sky: Sky) -> StarFormationLikelihood:
        data = self._read(folder, measurements.read_star_formation, imf=self.imf)
        return StarFormationLikelihood(data, self.imf.lower(), n_simulations=self.n_simulations)


LikelihoodSection: TypeAlias = Annotated[
    BandpowersSection
    | TomographySection
    | MeanIntensitySection
    | StarFormationSection
    | MaskedLineSection
    | Power3DSection
    | LuminosityFunctionSection
    | SpectralShotSection,
    Field(discriminator="kind"),
]
