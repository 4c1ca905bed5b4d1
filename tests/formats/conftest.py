import nibabel
import numpy as np
import pytest

from medpoints.core import Cloud, MedPointsError, load


@pytest.fixture
def write(tmp_path):
    """Write text or bytes to a file of the given name."""

    def write(name, content):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.fixture
def refused():
    """Check that a file is refused by a message with its name and the given cause."""

    def refused(path, cause, **options):
        with pytest.raises(MedPointsError, match=cause) as caught:
            load(path, **options)
        assert path.name in str(caught.value)
        return caught.value

    return refused


@pytest.fixture
def nifti(tmp_path):
    def nifti(name, voxels, affine=None):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        nibabel.save(nibabel.Nifti1Image(voxels, np.eye(4) if affine is None else affine, dtype=voxels.dtype), path)
        return path

    return nifti


@pytest.fixture
def blocks():
    """A label map whose label 1 is centred on the voxel (4.5, 5.5, 6.5) and label 2 on (13.5, 5.5, 9.5)."""
    voxels = np.zeros((20, 14, 16), np.uint8)
    voxels[2:8, 2:10, 2:12] = 1
    voxels[11:17, 3:9, 7:13] = 2
    return voxels


@pytest.fixture
def centre_of():
    def centre_of(cloud, label):
        points = cloud.points[cloud.labels == label]
        return (points.min(axis=0) + points.max(axis=0)) / 2

    return centre_of


@pytest.fixture
def segmented():
    rng = np.random.default_rng(0)
    return Cloud(
        rng.normal(size=(60, 3)) * 50,
        np.arange(60) % 3,
        {1: "liver", 2: "Niere, rechts"},
        confidence=rng.random(60),
        generated=np.arange(60) >= 50,
        fields={"thickness": rng.random(60)},
        frame="RAS",
        mm_per_unit=1.0,
    )
