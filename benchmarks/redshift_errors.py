"""What a catalogue's redshift errors cost the 3 sigma mask, on one synthetic field of 1.96 deg^2.

python benchmarks/redshift_errors.py
"""

import numpy as np

from faintline.cleaning import Masking
from faintline.pipeline import mock_interlopers
from faintline.pipeline.cubes import MIN_AREA
from faintline.simulation import SIDES_COSMOLOGY, Clustering, Geometry, MockSky, SkyModel
from faintline.spectra import Poker
from faintline.van_cuyck.separation import Separation

if __name__ == "__main__":
    geometry = Geometry.regular()
    sky = MockSky.draw(geometry, SkyModel(SIDES_COSMOLOGY, clustering=Clustering(velocities=False)), 1)
    channel = geometry.channel(253)
    image, (grid, averaged) = sky.map(channel, "interlopers"), Separation().grid(geometry)

    def power(mask):
        return Poker(grid, mask, geometry.beam_fwhm_arcsec[channel]).power(image)[averaged].mean()

    print(
        f"SYNTHETIC DATA. Interlopers at 253 GHz, with no mask: {power(np.ones(geometry.shape)):.3g} Jy^2/sr"
    )
    print("sigma_z / (1 + z)  masked area and residual power, for a widening of 0, 2 and 3")
    for error in (0, 0.0003, 0.001, 0.003, 0.01, 0.025):
        sources = mock_interlopers(sky, Masking(redshift_error=error))
        masks = [sources.mask(channel, widening=widening, periodic=True) for widening in (0, 2, 3)]
        cells = [(1 - mask.mean(), power(mask) if mask.mean() >= MIN_AREA else np.nan) for mask in masks]
        print(f"{error:17g}", *("{:8.1%} {:8.3g}".format(*cell) for cell in cells))
