"""Public data sets, named in a config as `dataset:NAME`.

A file is taken from the folder `FAINTLINE_DATA` if it is there, and is otherwise downloaded once.
Either way its SHA-256 is checked.
"""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from faintline.core.errors import InputError, suggest
from faintline.core.files import cache_folder
from faintline.physics.bands import Band
from faintline.physics.halo_star_formation import RateTable
from faintline.records.measurements import Bandpowers, Windows
from faintline.records.tracers import Tracer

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
_CIB_INFO = f"{_GITHUB}/DanielLenz/CIBinfo/45f12f3d459c17abedc4e5c75ef1422e99e20f20/cibinfo/resources"
_DE_CIBING = f"{_GITHUB}/olakusiak/deCIBing/5c0fe9b16124fd618a36e9a82fa08fc05e309c9d/benchmarks"
_CLASS_SZ = f"{_GITHUB}/CLASS-SZ/class_sz/1588628d122068e4fe6af3add9d66ea42a28617d/class-sz"
_SIMIM = f"{_GITHUB}/rpkeenan/simim_public/07066cfc67243bf2dc4e3f694b817d33c17340d0/simim"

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
_CIB_LENSING_SHA256 = {
    100: "052df93592374a89ed630488502f46ae6706ce14727a428143bf75c4a35e1565",
    143: "abab5e1112d0180735a142c80b71b1df1b4bbf21e764f311c4c32ae6e8d0c650",
    217: "411cfc4d1751ab90bd8b6a30531a742afd2bd8b66945117c7478bc21a839f894",
    353: "2fa0b0cbed9bf265d92db153a70696aeb3800919678467e7239371b8b6a0d4b6",
    545: "abc0a7d5421302d30c1f7700d3636f4e202e3c38b8fe465bf51973d9f0e43f4c",
    857: "9d54b65671a6e6e86c0a09f8a3165c9c3e1a2dc331531fe7a2756227fb7ed5f0",
}
_UNWISE_SHA256 = {
    353: "1631b61dff8083a99ea1f6150719a7c0c15fbf081e655c85cbdfec42a3a26ac7",
    545: "917b81a422d8a8670ae52ca764b20e290ea86a84a6520f77fa6f3246667a5bcd",
    857: "6d2f0f0bd560a180c94c81a14a62c103a9ba63407f225df1ef4879b4482b98a0",
}
_UNWISE_NZ = RemoteFile(
    "kusiak2023_cib_x_unwise/unwise_dndz_cosmos.txt",
    f"{_CLASS_SZ}/class_sz_auxiliary_files/includes/normalised_dndz_cosmos.txt",
    "85d2e37176089fa6de9ae34fe999a66219e8a5a444c928246b1be79769b87c5f",
)
# Jy/sr per uK_CMB as Planck converted them (2013 IX). At 857 GHz it is very sensitive to the band's shape.
_PLANCK_JY_SR_PER_UK = {217: 483.69, 353: 287.45, 545: 58.04, 857: 2.27}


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


def planck_cib_lensing() -> Bandpowers:
    """Planck Collaboration 2013 XVIII: C_ell of p100 to p857 with the convergence, kappa.

    It is in Jy/sr, or at 100 and 143 GHz in uK_CMB. The errors are the statistical ones.
    """
    spectra = {}
    for nu, sha256 in _CIB_LENSING_SHA256.items():
        name = f"Planck13_data_{nu}.dat"
        path = RemoteFile(
            f"planck2013_xviii_cib_x_lensing/{name}", f"{_CIB_INFO}/cibxphi/{name}", sha256
        ).fetch()
        table = np.loadtxt(path, max_rows=15)
        ell, value, error, _ = table[table[:, 2] < 1e29].T
        # The files hold ell^3 C_ell with the lensing potential, in uK_CMB sr.
        factor = _PLANCK_JY_SR_PER_UK.get(nu, 1.0) * (ell + 1) / (2 * ell**2)
        spectra[nu] = ell, factor * value, factor * error
    units = {f"p{nu}": "Jy/sr" if nu in _PLANCK_JY_SR_PER_UK else "uK_CMB" for nu in spectra}
    return _planck_crossed("kappa", Tracer("cmb_lensing"), spectra, units)


def planck_cib_unwise() -> Bandpowers:
    """Kusiak, Surrao & Hill 2023: D_ell of p353, p545 and p857 with the galaxies unwise_blue, in MJy/sr."""
    spectra = {}
    for nu, sha256 in _UNWISE_SHA256.items():
        name = f"CIB{nu}_x_unWISE_blue_Lenz_2.5e+20_gp20_MJysr.txt"
        url = f"{_DE_CIBING}/data_CIB_Planck/results/{name}"
        spectra[nu] = np.loadtxt(RemoteFile(f"kusiak2023_cib_x_unwise/{name}", url, sha256).fetch())
    galaxies = Tracer.of_galaxies(*np.loadtxt(_UNWISE_NZ.fetch(), usecols=(0, 1), unpack=True))
    return _planck_crossed("unwise_blue", galaxies, spectra, "MJy/sr").as_d_ell()


def _planck_crossed(
    name: str, tracer: Tracer, spectra: Mapping[int, Any], unit: str | Mapping[str, str]
) -> Bandpowers:
    """`spectra` holds the multipoles, values and errors of each Planck band with one other field."""
    ell, value, error = np.hstack(list(spectra.values()))
    return Bandpowers(
        field1=[f"p{nu}" for nu, spectrum in spectra.items() for _ in spectrum[0]],
        field2=[name] * ell.size,
        windows=Windows.at(ell.round(6)),
        value=value,
        covariance=error**2,
        unit=unit,
        tracers={f"p{nu}": Tracer.of_band(Band.planck(nu)) for nu in spectra} | {name: tracer},
    )


@cache
def behroozi_rates() -> RateTable:
    """The mean star-formation rate of haloes, from the release of Behroozi, Wechsler & Conroy 2013."""
    path = RemoteFile(
        "behroozi2013_sfr/behroozi13_release.dat",
        f"{_SIMIM}/resources/behroozi13_release.dat",
        "abd1f07772465209a963d06212a9c8227924d8966648c446af36ffc06c06a29a",
    ).fetch()
    stretch, log10_M, log10_SFR = np.loadtxt(path, usecols=(0, 1, 2), unpack=True)
    z = np.unique(stretch) - 1
    log10_SFR[log10_SFR == -1000] = np.nan
    return RateTable(z, log10_M[:: z.size], log10_SFR.reshape(-1, z.size).T)


STAR_FORMATION_TABLES: Mapping[str, Callable[[], RateTable]] = {"behroozi13": behroozi_rates}
BANDPASSES: Mapping[str, Callable[[float], Band]] = {"planck_hfi_bandpasses": planck_bandpass}
BANDPOWERS: Mapping[str, Callable[[], Bandpowers]] = {
    "planck2013_xxx_cib_spectra": planck_cib_spectra,
    "planck2013_xviii_cib_x_lensing": planck_cib_lensing,
    "kusiak2023_cib_x_unwise": planck_cib_unwise,
}


def load_dataset(reference: str, known: Mapping[str, Callable[..., _T]], *arguments: Any) -> _T:
    """Load `dataset:NAME` from among the data sets of one kind."""
    name = reference.removeprefix(PREFIX)
    if name not in known:
        raise InputError(f"there is no data set '{name}' of this kind; {suggest(name, known)}")
    return known[name](*arguments)
