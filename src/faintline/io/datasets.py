"""Public data sets, named in a config as `dataset:NAME`.

A file is taken from the folder `FAINTLINE_DATA` if it is there, and is otherwise downloaded once.
Either way its SHA-256 is checked.
"""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from faintline.core.bands import Band
from faintline.core.errors import InputError, suggest
from faintline.core.files import cache_folder
from faintline.core.measurements import Bandpowers, Windows

PREFIX = "dataset:"
_T = TypeVar("_T")


@dataclass(frozen=True)
class RemoteFile:
    """A file's place under `FAINTLINE_DATA`, its address upstream and its checksum."""

    local: str
    url: str
    sha256: str

    def fetch(self) -> Path:
        """The path of a verified copy."""
        import pooch

        if (root := os.environ.get("FAINTLINE_DATA")) and (path := Path(root, self.local)).is_file():
            if pooch.file_hash(str(path)) != self.sha256:
                raise InputError(f"{path}: its SHA-256 is not that of the published file, {self.url}")
            return path
        target = cache_folder() / self.local
        try:
            return Path(pooch.retrieve(self.url, self.sha256, fname=target.name, path=target.parent))
        except ValueError:
            raise InputError(f"{self.url}: the download does not have the expected SHA-256") from None
        except OSError as error:
            raise InputError(
                f"cannot download {self.url} ({type(error).__name__}); to work offline, save it as "
                f"{self.local} in a folder that the variable FAINTLINE_DATA names"
            ) from None


_GITHUB = "https://raw.githubusercontent.com"
_DOPPLER_CIB = f"{_GITHUB}/abhimaniyar/DopplerCIB/5ebdf04548b14ae234752fa39d388d472916e3b3/data_files"
_HMVEC = f"{_GITHUB}/simonsobs/hmvec/80c34a22c438f4fffbca53ccda8d9265138ce38f/data"

_HFI_SHA256 = {
    100: "135f664544cad602caad8490ca3142093834c24568646ab677e670db2a18821f",
    143: "32fc65d10cc693ad51f1e69ea48dd6207a269287fda00075f63cc2acaf044d9c",
    217: "640af97c584040679a3d0c0a153687a802567324cf70b174549beb5b65a3bdfa",
    353: "5c2b78013649885897af89534efef5e7326e926ffc18e8714c9155f27290507c",
    545: "6b9be273507196eb5898ff625799f037a993a57b93df0ffb9fbf53f2b7d12b8d",
    857: "583602b5fe3dda17ad0eb314ed13c4e8b7c2932d507e244645a291d287dc076e",
}
# In the order of the partner bands within each file.
_CIB_SPECTRA_SHA256 = {
    3000: "0b52bb4d2af65712246622d7ed9b85ae9737a0e276bfe70bd2b6115b9c922299",
    857: "9cce4fc8bc15ab46feccd39bdefcb9c4ce826526ecc32513e34543921b58aa6a",
    545: "ec09717309eef394858818fac74034784584a55caaf8d5ef565e46a9e2ecb400",
    353: "da5460a02ea6e44b7d9c766068e5e3d85a7e430d8dc2b2e70ce6fed3d20ae1f8",
    217: "7d815e8f4e8c92d6c9201b39695f8967509ec536f6aeb12e000218be465c1b91",
    143: "126f9ad647a55488e4e91c1531047cbb60dfcd92fcb8a185356ebeeb9802b544",
}


def planck_bandpass(nu_GHz: float) -> Band:
    """The measured average transmission of a Planck HFI band (Planck Collaboration 2013 IX, v3.02)."""
    nominal = int(Band.planck(nu_GHz).nu_GHz)  # refuses a band that HFI does not have
    path = RemoteFile(
        f"planck_hfi_bandpasses/hfi_{nominal}_v302.dat",
        f"{_DOPPLER_CIB}/filters/HFI__avg_{nominal}_CMB_noise_avg_Apod5_Sfull_v302_HNETnorm.dat",
        _HFI_SHA256[nominal],
    ).fetch()
    frequencies, transmission = np.loadtxt(path, usecols=(1, 2), unpack=True)
    return Band.from_table(nu_GHz, frequencies, transmission)


def planck_cib_spectra() -> Bandpowers:
    """Planck Collaboration 2013 XXX, Table D.2, in Jy^2/sr, with shot noise and without its upper limits.

    The fields are p143, p217, p353, p545, p857 and iras3000.
    """
    names = [f"p{nu}" if nu < 3000 else f"iras{nu}" for nu in _CIB_SPECTRA_SHA256]
    rows = []
    for name, (nu, sha256) in zip(names, _CIB_SPECTRA_SHA256.items(), strict=True):
        local = f"planck2013_xxx_cib_spectra/hmvec_cibplanck_{nu}.txt"
        path = RemoteFile(local, f"{_HMVEC}/cibplanck_{nu}.txt", sha256).fetch()
        table = np.loadtxt(path, dtype=str, skiprows=1)
        for partner, block in zip(names, np.split(table[:, 1:], len(names), axis=1), strict=True):
            rows += [
                (name, partner, float(ell), float(value), float(error))
                for ell, (value, error, is_limit) in zip(table[:, 0], block, strict=True)
                if is_limit == "False" and float(error) > 0
            ]
    field1, field2, ell, value, error = map(np.array, zip(*rows, strict=True))
    return Bandpowers(field1=field1, field2=field2, windows=Windows.at(ell), value=value, covariance=error**2)


BANDPASSES: Mapping[str, Callable[[float], Band]] = {"planck_hfi_bandpasses": planck_bandpass}
BANDPOWERS: Mapping[str, Callable[[], Bandpowers]] = {"planck2013_xxx_cib_spectra": planck_cib_spectra}


def load_dataset(reference: str, known: Mapping[str, Callable[..., _T]], *arguments: Any) -> _T:
    """Load `dataset:NAME` from among the data sets of one kind."""
    name = reference.removeprefix(PREFIX)
    if name not in known:
        raise InputError(f"there is no data set '{name}' of this kind; {suggest(name, known)}")
    return known[name](*arguments)
