"""Time and peak memory of `faintline measure` on the whole job of Switzer et al. 2019, at Planck's size.

A mock of configs/planck_boss_maps.toml is written again at the nside asked for, as Planck's files are laid
out: NESTED, with ten columns at 353 GHz and three in the other bands. Add "all" for bins up to 2 nside.

    OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 python benchmarks/sphere_command.py 2048
"""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from astropy.io import fits

from faintline.io.sky_maps import read_map
from faintline.records import healpix

COLUMNS = {"map_p353": 10, "map_p545": 3, "map_p857": 3}


def command(*arguments):
    process = subprocess.Popen([sys.executable, "-m", "faintline", *arguments], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    print(
        f"{arguments[0]}: {usage.ru_utime + usage.ru_stime:.1f} s of CPU, {usage.ru_maxrss * 1024e-9:.2f} GB"
    )


def enlarge(path, nside):
    sky = read_map(path)
    values = np.repeat(healpix.to_nested(sky.values), (nside // sky.nside) ** 2).astype(">f4")
    columns = COLUMNS.get(path.stem, 1)
    empty = [fits.Column(f"C{place}", "E", sky.unit or None) for place in range(columns)]
    header = fits.BinTableHDU.from_columns(empty).header
    header.update(NAXIS2=values.size, ORDERING="NESTED", COORDSYS=sky.frame, SYNTHET=True)
    path.unlink()
    with fits.StreamingHDU(path, header) as stream:
        for part in np.array_split(values, 48):
            stream.write(np.repeat(part, columns).view(np.uint8))
    os.truncate(path, -(-path.stat().st_size // 2880) * 2880)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        command("mock", Path(__file__).parents[1] / "configs" / "planck_boss_maps.toml", "-o", folder)
        for path in Path(folder).glob("*.fits"):
            if not path.name.startswith("catalogue"):
                enlarge(path, int(sys.argv[1]))
        config = Path(folder, "planck_boss_maps_mock.toml")
        config.write_text(re.sub(r"(?m)^nside = .*", "", config.read_text()))  # that of the mock's objects
        if "all" in sys.argv:
            text = config.read_text().replace("ell_edges", "# ell_edges")
            config.write_text(re.sub("beam_fwhm_arcmin = .*", "beam_fwhm_arcmin = 0", text))
        command("measure", config, "-o", Path(folder, "out"), "--no-plots")
