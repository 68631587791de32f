"""What a finished chain says: samples, the best fit, its goodness and a summary."""

import hashlib
import json
import re
from dataclasses import asdict, dataclass
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
from getdist import MCSamples
from scipy.special import chdtrc

from faintline._version import __version__
from faintline.analysis.posterior import Analysis
from faintline.analysis.run import Checkpoint, run_chain, starting_point, successor_of
from faintline.core.arrays import Array
from faintline.core.errors import InputError
from faintline.core.files import FilePath
from faintline.core.output import SUMMARY, writing
from faintline.core.progress import Report
from faintline.inference.optimise import best_fit
from faintline.inference.sampler import Chain
from faintline.inference.settings import SamplerSettings
from faintline.inference.target import Target
from faintline.io import chains
from faintline.io.stored import read_json, write_json

FORMAT = 1
CHAIN_ROOT, FIT_FILE, SUMMARY_FILE = "chain", "fit.json", SUMMARY
RESULT_FILES = (SUMMARY, FIT_FILE, *(CHAIN_ROOT + end for end in chains.SUFFIXES))
POOR_FIT_PTE = 0.01


def foreign_chains(folder: Path) -> list[str]:
    """Other files in `folder` that GetDist would merge into the result's chain."""
    names = sorted(path.name for path in folder.glob("*"))
    return [name for name in names if re.fullmatch(rf"{CHAIN_ROOT}_\d+\.txt", name)]


def sample(
    analysis: Analysis, settings: SamplerSettings, checkpoint: Path | None, force: bool, report: Report
) -> "Result":
    """As `Analysis.sample`. A checkpoint that `force` replaces stays until the new chain has finished."""
    if checkpoint is None:
        return Result(analysis, run_chain(analysis, settings, None, None, report), settings)
    start, working = starting_point(checkpoint, analysis, settings, force=force)
    finished = run_chain(analysis, settings, start, working, report)
    if working == successor_of(checkpoint):
        working.replace(checkpoint)
    return Result(analysis, finished, settings)


@dataclass(frozen=True, eq=False)
class Result:
    """The samples of an analysis, without burn-in. An unconverged chain is kept, and marked."""

    analysis: Analysis
    checkpoint: Checkpoint
    settings: SamplerSettings

    @property
    def chain(self) -> Chain:
        return self.checkpoint.chain

    @property
    def converged(self) -> bool:
        return self.chain.converged(self.settings)

    @property
    def samples(self) -> MCSamples:
        """The free and derived parameters, and the data's `chi2`."""
        return self._weighted.samples

    @property
    def best(self) -> dict[str, float]:
        """The free parameters at the posterior's maximum."""
        return dict(zip(self.analysis.names, self._best[0].tolist(), strict=True))

    @cached_property
    def run_id(self) -> str:
        """The same for two results only if they have the same inputs, stopping rule, labels and length."""
        analysis = self.analysis
        parts = (
            self.checkpoint.identity,
            asdict(self.settings),
            analysis.labels,
            analysis.sky.z_pivot,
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
        """Write the chain, fit.json and summary.json, from which `faintline plot` can draw."""
        with writing(Path(folder), force=force) as output:
            output.claim([*RESULT_FILES, *foreign_chains(output.folder)])
            self.write(output.stage)

    def write(self, folder: Path) -> None:
        """As `save`, into a folder that is known to be free."""
        self._weighted.write(folder / CHAIN_ROOT)
        write_json(folder / FIT_FILE, self._fit())
        write_json(folder / SUMMARY_FILE, self.summary)

    def is_whole_in(self, folder: Path) -> bool:
        """Whether none of the files that `save` wrote has since been deleted or cut short."""
        chain = self._weighted
        least_lines = (len(chain.weights) + 1 + chain.synthetic, len(chain.names), len(chain.ranges), 1)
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
        analysis, positions = self.analysis, self.chain.positions.swapaxes(0, 1)
        is_new = np.ones(positions.shape[:2], dtype=bool)
        is_new[:, 1:] = (positions[:, 1:] != positions[:, :-1]).any(axis=2)
        points, log_likelihood = positions[is_new], self.chain.log_likelihood.T[is_new]
        perfect = sum(likelihood.log_likelihood(np.zeros(1)) for likelihood in analysis.likelihoods.values())
        derived = analysis.derived(points) | {"chi2": 2 * (perfect - log_likelihood)}
        ranges = {name: (prior.min, prior.max) for name, prior in analysis.priors.items()}
        for name in analysis.derived_names:
            # An amplitude that its prior keeps positive makes the intensity pile up at zero too.
            line = name.partition("_")[2]
            if any(ranges.get(f"{amplitude}_{line}", (-1,))[0] >= 0 for amplitude in ("r", "A")):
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
        analysis, best = self.analysis, self._best[0]
        chi2 = {name: float(value) for name, value in analysis.chi2(best).items()}
        chi2_prior = float(analysis.prior.chi2(best[None])[0])
        rows = {name: likelihood.data.value.size for name, likelihood in analysis.likelihoods.items()}
        dof = sum(rows.values()) + int(analysis.prior.is_gaussian.sum()) - len(analysis.names)
        dof -= analysis.marginalised
        comparable = sum(analysis.likelihoods[name].gaussian_chi2(value) for name, value in chi2.items())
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
        analysis, weighted, diagnostics = self.analysis, self._weighted, self.chain.diagnostics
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

    def _fit(self) -> dict[str, Any]:
        """The data and the best-fit model by component, so that they can be drawn without the inputs."""
        analysis = self.analysis
        models, components = analysis.predict(**self.best), analysis.components(**self.best)
        entries = {
            name: {
                "kind": likelihood.kind,
                "synthetic": likelihood.data.synthetic,
                "rows": likelihood.data.labels,
                "value": likelihood.data.value,
                "errors": likelihood.error_bars(),
                "model": models[name],
                "components": components[name],
                "layout": asdict(likelihood.layout(analysis.sky)),
            }
            for name, likelihood in analysis.likelihoods.items()
        }
        return {"format": FORMAT, "likelihoods": entries}
