"""The sources in a field of galaxies: their own density, and the lenses that magnify them."""

from collections.abc import Mapping

from faintline.physics.cosmology import Cosmology
from faintline.theory.emitters import Source
from faintline.theory.engine.grids import Kernel
from faintline.theory.engine.terms import Factor, Linear
from faintline.theory.fields import UNMAGNIFIED, Galaxies
from faintline.theory.halo_integrals import VolumePerGalaxy
from faintline.theory.lensing import Magnification, Matter, convergence_kernel
from faintline.theory.redshift_errors import MovingLens, MovingSample, Span


def galaxy_sources(cosmology: Cosmology, sample: Galaxies, spans: Mapping[str, Span]) -> list[Source]:
    """`spans` holds the range of each parameter."""
    shifts, widths = (spans[x] if isinstance(x, str) else (x, x) for x in (sample.z_shift, sample.z_width))
    motion = None
    if shifts[0] < shifts[1] or widths[0] < widths[1]:
        motion = MovingSample(sample.nz, sample.z_shift, sample.z_width, shifts, widths)
    nz = motion.envelope if motion else sample.nz.moved(shifts[0], widths[0])
    hod = sample.hod
    count: Factor = VolumePerGalaxy(cosmology, hod) if hod else Linear(1.0)
    amplitude = count if hod else Linear(sample.bias or 0.0, sample.bias_slope)
    density = Source("galaxies", Kernel(nz, nz.z), amplitude, hod, emits=False, unbiased=count, motion=motion)
    if sample.magnification_slope == UNMAGNIFIED:
        return [density]
    lenses = Source(
        "magnification",
        convergence_kernel(cosmology, nz),
        Magnification(sample.magnification_slope),
        Matter(cosmology.matter_density),
        emits=False,
        motion=motion and MovingLens(cosmology, motion),
    )
    return [density, lenses]
