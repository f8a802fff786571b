"""Each numbered folder holds files that a release really wrote. They are never made again by later code."""

import tarfile
from pathlib import Path

import pytest


@pytest.fixture
def unpack(tmp_path):
    """Unpacks archives such as "1/bundle" into the test's folder, and gives that folder."""

    def unpacked(*names):
        for name in names:
            with tarfile.open(Path(__file__).parent / f"{name}.tar.xz") as archive:
                archive.extractall(tmp_path, filter="data")
        return tmp_path

    return unpacked
