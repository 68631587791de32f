"""What a finished chain says: samples, the best fit, its goodness and a summary."""

import hashlib
import json
import re
from dataclasses import asdict, dataclass
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from getdist import MCSamples
from numpy.typing import ArrayLike
from scipy.special import chdtrc

from faintline._version import __version__
from faintline.analysis.amplitudes import amplitudes_of
from faintline.analysis.bands import Bands
from faintline.analysis.fit_file import shown_curves, shown_fits
from faintline.analysis.posterior import Posterior
from faintline.analysis.run import Checkpoint, run_chain, starting_point, successor_of
from faintline.analysis.summarised import Summarised
from faintline.core.arrays import Array
from faintline.core.errors import InputError
from faintline.core.files import FilePath, write_text
from faintline.core.output import SUMMARY, writing
from faintline.core.progress import Report
from faintline.inference.optimise import best_fit
from faintline.inference.sampler import Chain
from faintline.inference.settings import SamplerSettings
from faintline.inference.target import Target
from faintline.io import chains
from faintline.io.stored import read_json, write_json
from faintline.records.curve_bands import CurveBand

if TYPE_CHECKING:
    from faintline.plots.drawing import MarkedChain

FORMAT = 1
CHAIN_ROOT = "chain"
FIT_FILE = "fit.json"
TABLE_FILE = "summary.tex"
SUMMARY_FILE = SUMMARY
RESULT_FILES = (SUMMARY, FIT_FILE, TABLE_FILE, *(CHAIN_ROOT + end for end in chains.SUFFIXES))
POOR_FIT_PTE = 0.01
_CURVE_DRAWS, _ROW_DRAWS = 2000, 1000

_MOST_DRAWS = 2_000_000  # as many as a run's effective samples


def foreign_chains(folder: Path) -> list[str]:
    """Other files in `folder` that GetDist would merge into the result's chain."""
    names = sorted(path.name for path in folder.glob("*"))
    return [name for name in names if re.fullmatch(rf"{CHAIN_ROOT}_\d+\.txt", name)]


def sample(
    analysis: Posterior, settings: SamplerSettings, checkpoint: Path | None, force: bool, report: Report
) -> "Result":
    """As `Analysis.sample`. A checkpoint that `force` replaces stays until the new chain has finished."""
    if checkpoint is None:
        return Result(analysis, run_chain(analysis, settings, None, None, report), settings)
    start, working = starting_point(checkpoint, analysis, settings, force=force)
    finished = run_chain(analysis, settings, start, working, report)
    if working == successor_of(checkpoint):
        working.replace(checkpoint)
    return Result(analysis, finished, settings)


@dataclass(frozen=True, eq=False, repr=False)
class Result(Summarised):
    """The samples of an `analysis`, without burn-in. An unconverged chain is kept, and marked.

    `Analysis.sample` makes one, from the `checkpoint` that it ends with and the sampler's `settings`.
    """

    analysis: Posterior
    checkpoint: Checkpoint
    settings: SamplerSettings

    @property
    def chain(self) -> Chain:
        """The walkers' paths, and the state of the sampler."""
        return self.checkpoint.chain

    @property
    def converged(self) -> bool:
        """Whether the chain meets the stopping rule of its settings."""
        return self.chain.converged(self.settings)

    @property
    def samples(self) -> MCSamples:
        """The free and derived parameters, and the data's `chi2`."""
        return self._weighted.samples

    @property
    def best(self) -> dict[str, float]:
        """The free parameters at the posterior's maximum."""
        return dict(zip(self.analysis.names, self._best[0].tolist(), strict=True))

    def draws(self, count: int = 1000, seed: int = 0, *, sky_only: bool = False) -> dict[str, Any]:
        """`count` samples of each free parameter, chosen with `seed`, and the values that were fixed.

        They are for `analysis.predict(**draws)`. A sky's curves take them `sky_only`: without the
        likelihoods' own parameters.
        """
        if not (isinstance(count, int | np.integer) and 1 <= count <= _MOST_DRAWS):
            raise InputError(
                f"the number of draws must be 1 or more, whole, and at most {_MOST_DRAWS:,}, not {count!r}"
            )
        analysis = self.analysis
        points = self.chain.positions.reshape(-1, len(analysis.names))
        chosen = np.random.default_rng(seed).choice(points, count, replace=count > len(points))
        values = analysis.parameters | dict(zip(analysis.names, chosen.T, strict=True))
        return {name: x for name, x in values.items() if not sky_only or name in analysis.sky.parameter_names}

    def band(
        self,
        name: str,
        z: ArrayLike | None = None,
        *,
        ell: ArrayLike | None = None,
        count: int = _CURVE_DRAWS,
        seed: int = 0,
    ) -> CurveBand:
        """The posterior of the curve `name`, from `count` samples that are chosen with `seed`.

        At the redshifts `z` there are "SFRD", "T_dust", "rho_H2", and a line's "I_", "bI_", "b_", "T_" and
        "P_shot_", as in "I_CII". At the multipoles `ell` there is each fitted pair, as in "p545 x qso".
        Without either, the curve spans the data. A likelihood's name gives the model of its rows.
        """
        return self._bands(count, seed).band(name, z, ell)

    def _bands(self, count: int, seed: int = 0) -> Bands:
        draws = self.draws(count, seed)
        return Bands(self.analysis, {name: draws[name] for name in self.analysis.names})

    def marked(self) -> "MarkedChain":
        """The samples, with all that their figures must say of them."""
        from faintline.plots.drawing import POOR_FIT, MarkedChain

        analysis = self.analysis
        return MarkedChain(
            self.samples,
            "run",
            synthetic=analysis.synthetic,
            converged=self.converged,
            warnings=[*analysis.warnings, POOR_FIT] if self.summary["poor_fit"] else analysis.warnings,
            quantities=analysis.quantities,
            nuisances=analysis.nuisance_names,
            find_fits=lambda: self._fits,
            find_curves=lambda: self.curves,
            walk=(len(self.chain.walkers), self.chain.thin),
        )

    @cached_property
    def run_id(self) -> str:
        """The same for two results only if they have the same inputs, stopping rule, labels and length."""
        analysis = self.analysis
        parts = (
            self.checkpoint.identity,
            asdict(self.settings),
            analysis.labels,
            analysis.sky.z_pivot,
            *((name, entry.label) for name, entry in analysis.sky.fields.items() if entry.label),
        )
        return hashlib.sha256(json.dumps([*parts, self.chain.steps]).encode()).hexdigest()[:16]

    @cached_property
    def summary(self) -> dict[str, Any]:
        """The content of summary.json."""
        chain, diagnostics = self.chain, self.chain.diagnostics
        return {
            "format": FORMAT,
            "run_id": self.run_id,
            "synthetic": self.analysis.synthetic,
            "converged": self.converged,
            "ess_min": float(diagnostics.ess.min()),
            "r_hat_max": float(diagnostics.r_hat.max()),
            "n_calls": chain.calls + self._best[1],
            **self._goodness_of_fit(),
            "z_pivot": self.analysis.sky.z_pivot,
            "parameters": self._parameters(),
            "quantities": {name: asdict(each) for name, each in self.analysis.quantities.items()},
            "fixed": self.analysis.fixed,
            "sampler": asdict(self.settings)
            | {
                "walkers": len(chain.walkers),
                "steps": chain.steps,
                "thin": chain.thin,
                "acceptance": chain.accepted / (chain.steps * len(chain.walkers)),
                "stuck_walkers": diagnostics.stuck,
                "steps_needed": None if self.converged else chain.steps_needed(self.settings),
            },
            "warnings": self.analysis.warnings,
            "versions": {"faintline": __version__}
            | {name: version(name) for name in ("numpy", "scipy", "camb", "emcee", "getdist")},
        }

    def save(self, folder: FilePath, *, force: bool = False) -> None:
        """Write the chain, fit.json, summary.tex and summary.json in `folder`. Only `force` replaces any."""
        with writing(Path(folder), force=force) as output:
            output.claim([*RESULT_FILES, *foreign_chains(output.folder)])
            self.write(output.stage)

    def write(self, folder: Path) -> None:
        """As `save`, into a `folder` that is known to be free."""
        self._weighted.write(folder / CHAIN_ROOT)
        write_json(folder / FIT_FILE, {"format": FORMAT, "likelihoods": self._fits, "curves": self.curves})
        write_text(folder / TABLE_FILE, self.latex())
        write_json(folder / SUMMARY_FILE, self.summary)

    def is_whole_in(self, folder: Path) -> bool:
        """Whether none of the files that `save` wrote in `folder` has since been deleted or cut short."""
        chain = self._weighted
        header = 2 if chain.synthetic else 1
        least_lines = (header + len(chain.weights), len(chain.names), len(chain.ranges), 1)
        try:
            read_json(folder / FIT_FILE, FORMAT)
            return all(
                (folder / (CHAIN_ROOT + end)).read_bytes().count(b"\n") >= count
                for end, count in zip(chains.SUFFIXES, least_lines, strict=True)
            )
        except (InputError, FileNotFoundError):
            return False

    @cached_property
    def _weighted(self) -> chains.WeightedChain:
        analysis = self.analysis
        positions = self.chain.positions.swapaxes(0, 1)
        is_new = np.ones(positions.shape[:2], dtype=bool)
        is_new[:, 1:] = (positions[:, 1:] != positions[:, :-1]).any(axis=2)
        points, log_likelihood = positions[is_new], self.chain.log_likelihood.T[is_new]
        perfect = sum(likelihood.log_likelihood(np.zeros(1)) for likelihood in analysis.likelihoods.values())
        derived = analysis.derived(points) | {"chi2": 2 * (perfect - log_likelihood)}
        ranges = {name: (prior.min, prior.max) for name, prior in analysis.priors.items()}
        for name, quantity in analysis.quantities.items():
            # An amplitude that its prior keeps positive makes the quantity pile up at zero too.
            is_kept_positive = any(ranges[each][0] >= 0 for each in amplitudes_of(analysis, quantity))
            if is_kept_positive and derived[name].min() >= 0:
                ranges[name] = (0.0, np.inf)
        return chains.WeightedChain(
            names=[*analysis.names, *(f"{name}*" for name in derived)],
            labels=[*analysis.labels.values(), r"\chi^2_\mathrm{data}"],
            ranges=ranges,
            weights=np.diff(np.flatnonzero(is_new), append=is_new.size).astype(float),
            minus_log_posterior=-log_likelihood - analysis.log_prior(points),
            columns=np.column_stack([points, *derived.values()]),
            synthetic=analysis.synthetic,
        )

    @cached_property
    def _best(self) -> tuple[Array, int]:
        """The posterior's maximum, and the likelihood calls that finding it took."""
        target = Target(self.analysis.prior, self.analysis.log_likelihood)
        points = self._weighted.columns[:, : target.dimensions]
        return best_fit(
            target, points[self._weighted.minus_log_posterior.argmin()], points.std(axis=0)
        ), target.calls

    def _goodness_of_fit(self) -> dict[str, Any]:
        """A Gaussian prior counts as one more measurement, in chi-squared and in the degrees of freedom."""
        analysis = self.analysis
        best = self._best[0]
        chi2 = {name: float(value) for name, value in analysis.chi2(best).items()}
        chi2_prior = float(analysis.prior.chi2(best[None])[0])
        rows = {name: likelihood.data.value.size for name, likelihood in analysis.likelihoods.items()}
        dof = sum(rows.values()) + int(analysis.prior.is_gaussian.sum()) - len(analysis.names)
        dof -= analysis.marginalised
        comparable = 0.0
        for name, model in analysis.models(best[None]).items():
            likelihood = analysis.likelihoods[name]
            standard = likelihood.standard_chi2(np.arange(rows[name]), model, np.array([chi2[name]]))
            comparable += likelihood.gaussian_chi2(standard.item())
        pte = float(chdtrc(dof, comparable + chi2_prior)) if dof > 0 else None
        return {
            "chi2": sum(chi2.values()) + chi2_prior,
            "dof": dof,
            "pte": pte,
            "poor_fit": pte is not None and pte < POOR_FIT_PTE,
            "chi2_prior": chi2_prior,
            "likelihoods": {name: {"chi2": chi2[name], "rows": rows[name]} for name in chi2},
        }

    def _parameters(self) -> dict[str, dict[str, Any]]:
        analysis = self.analysis
        weighted = self._weighted
        diagnostics = self.chain.diagnostics
        best = self.best | {name: float(value) for name, value in analysis.derived(self._best[0]).items()}
        described = {}
        for index, name in enumerate(best):
            draws = np.repeat(weighted.columns[:, index], weighted.weights.astype(int))
            is_free = index < len(analysis.names)
            described[name] = {
                "mean": float(draws.mean()),
                "sd": float(draws.std()),
                "best": best[name],
                "median": float(np.median(draws)),
                "intervals": weighted.intervals(name),
                "derived": not is_free,
                "nuisance": name in analysis.nuisance_names,
                "label": analysis.labels[name],
            }
            if is_free:
                described[name] |= {
                    "ess": float(diagnostics.ess[index]),
                    "r_hat": float(diagnostics.r_hat[index]),
                }
        return described

    @cached_property
    def curves(self) -> dict[str, dict[str, Any]]:
        """The quantiles of each curve of redshift that the fit constrains, as in fit.json."""
        return shown_curves(self._bands(_CURVE_DRAWS), self.summary["parameters"])

    @cached_property
    def _fits(self) -> dict[str, Any]:
        return shown_fits(self._bands(_ROW_DRAWS), self.best)
