import json

import nibabel
import numpy as np
import pytest

from medpoints import load

AFFINE = np.array([[-1.2, 0, 0, 40], [0, 0.9, 0.2, -30], [0, -0.1, 2.0, 7], [0, 0, 0, 1]])


@pytest.fixture
def voxels():
    """Two balls that touch, and a sheet one voxel thick."""
    x, y, z = np.ogrid[:48, :40, :24]
    labels = np.zeros((48, 40, 24), np.uint8)
    labels[(x - 14) ** 2 + (y - 20) ** 2 + 3 * (z - 12) ** 2 < 140] = 5
    labels[(x - 31) ** 2 + (y - 20) ** 2 + 3 * (z - 12) ** 2 < 100] = 17
    labels[44, 5:12, 5:10] = 9
    return labels


@pytest.fixture
def label_map(tmp_path, voxels):
    (folder := tmp_path / "in").mkdir()
    (folder / "labels.json").write_text(json.dumps({5: "liver", 17: "Niere, größer", 9: "sheet"}))
    nibabel.save(nibabel.Nifti1Image(voxels, AFFINE), folder / "patient_4711.nii.gz")
    return folder / "patient_4711.nii.gz"


@pytest.fixture
def case(label_map):
    return load(label_map)


@pytest.fixture
def ml(voxels):
    return {label: (voxels == label).sum() * abs(np.linalg.det(AFFINE)) / 1000 for label in (5, 9, 17)}
