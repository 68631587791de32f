"""What a user can ask of the sampler."""

from dataclasses import dataclass

from faintline.core.errors import InputError


@dataclass(frozen=True)
class SamplerSettings:
    """When a run stops, and what makes it repeatable.

    seed: the same seed gives the same chain.
    ess: the number of effective samples that every parameter must reach, up to 2 million.
    walkers: by default there are 128, or four for each parameter if that is more.
    max_steps: the number of steps after which a run stops, even if it has not converged.
    """

    seed: int = 0
    ess: int = 10_000
    walkers: int | None = None
    max_steps: int = 50_000

    def __post_init__(self) -> None:
        limits = {
            "seed": (0, 2**63 - 1),
            "ess": (1, 2_000_000),
            "walkers": (8, 4096),
            "max_steps": (8, 10**8),
        }
        for name, (low, high) in limits.items():
            if (value := getattr(self, name)) is not None and not low <= value <= high:
                raise InputError(f"{name} must be between {low:,} and {high:,}, not {value:,}")

    def walker_count(self, dimensions: int) -> int:
        """The number of walkers for as many free parameters as `dimensions`."""
        if self.walkers is not None and self.walkers < 2 * dimensions + 4:
            raise InputError(f"sampler.walkers: {dimensions} parameters need {2 * dimensions + 4} or more")
        return self.walkers or max(128, 4 * dimensions)
