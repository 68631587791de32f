import hashlib
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import numpy as np
import pytest
from fitting import CONFIGS
from numpy.testing import assert_allclose

from faintline import InputError
from faintline.io.datasets import RemoteFile, planck_cib_spectra
from faintline.io.measurements import read_tomography

SHA256 = hashlib.sha256(b"1 2 3\n").hexdigest()


@pytest.fixture
def server(tmp_path, monkeypatch):
    """The address of a local server that holds file.txt, with an empty cache and no data folder."""
    (tmp_path / "file.txt").write_bytes(b"1 2 3\n")
    monkeypatch.setenv("FAINTLINE_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    monkeypatch.delenv("FAINTLINE_DATA", raising=False)
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as local:
        threading.Thread(target=local.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{local.server_port}"
        local.shutdown()


def test_a_file_is_downloaded_once(server, tmp_path):
    remote = RemoteFile("set/file.txt", f"{server}/file.txt", SHA256)
    assert remote.fetch().read_bytes() == b"1 2 3\n"
    (tmp_path / "file.txt").unlink()
    assert remote.fetch().read_bytes() == b"1 2 3\n"


def test_a_wrong_or_missing_download_is_refused_and_not_kept(server, tmp_path):
    with pytest.raises(InputError, match="SHA-256"):
        RemoteFile("set/file.txt", f"{server}/file.txt", "0" * 64).fetch()
    with pytest.raises(InputError, match=r"cannot download.*set/gone\.txt.*FAINTLINE_DATA"):
        RemoteFile("set/gone.txt", f"{server}/gone.txt", SHA256).fetch()
    assert not list((tmp_path / "cache" / "set").iterdir())


def test_the_data_folder_comes_first_and_is_checked_too(server, tmp_path, monkeypatch):
    monkeypatch.setenv("FAINTLINE_DATA", str(tmp_path))
    assert RemoteFile("file.txt", f"{server}/gone.txt", SHA256).fetch() == tmp_path / "file.txt"
    with pytest.raises(InputError, match="SHA-256"):
        RemoteFile("file.txt", f"{server}/file.txt", "0" * 64).fetch()


def test_planck_spectra_equal_the_independently_assembled_table(public_data):
    table = np.loadtxt(public_data / "planck2013_xxx_cib_spectra" / "table_d2.csv", delimiter=",", skiprows=1)
    data = planck_cib_spectra()
    nu = np.char.lstrip(data.row_fields, "piras").astype(float)
    ours = np.column_stack([nu, data.ell, data.value, np.sqrt(data.variance)])
    assert_allclose(sorted(ours.tolist()), sorted(table[table[:, 5] == 0, :5].tolist()))


def test_the_shipped_tomography_is_the_published_one(public_data):
    folder = public_data / "chiang2025_cib_tomography"
    z, nu, value = np.loadtxt(folder / "planck5_data.csv", delimiter=",", skiprows=1, unpack=True)
    order = np.lexsort((z, nu))
    data = read_tomography(CONFIGS / "data/planck_sdss.csv", CONFIGS / "data/planck_sdss_covariance.txt")
    assert data.field.tolist() == [f"p{band:g}" for band in nu[order]]
    assert_allclose(np.sqrt((1 + data.z_min) * (1 + data.z_max)), 1 + z[order], rtol=1e-5)
    assert_allclose(data.value, value[order])
    assert_allclose(data.covariance, np.loadtxt(folder / "planck5_covariance.txt")[np.ix_(order, order)])
