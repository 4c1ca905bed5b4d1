"""A label map is sampled from its voxels, and traced only when its triangles are asked for."""

import numpy as np
import pytest
from scipy.spatial import KDTree

from medpoints import LabelMap, load, measure, save
from medpoints.core.convert.sampling import sample_label_map, sample_mesh
from medpoints.core.data import label_map
from medpoints.core.formats import to_frame
from medpoints.core.geometry.masks import Mask
from medpoints.core.geometry.sampling import triangle_areas
from medpoints.core.geometry.voxels import Grid


@pytest.fixture
def sampled():
    x, y, z = np.indices((40, 36, 30))
    voxels = 1 * ((x - 22) ** 2 + (y - 18) ** 2 + (z - 16) ** 2 < 12**2)
    voxels[:8, :, :20], voxels[39, 35, 29] = 4, 7  # one against the grid's sides, and a single voxel
    affine = np.diag([-0.8, 0.8, 2, 1])
    masks = Mask.each_in(Grid(voxels.shape, affine, affine, "RAS", 1.0), voxels)
    segments = {label: label_map.Segment.of(mask) for label, mask in masks.items()}
    return sample_label_map(LabelMap(segments), 20_000, {}, frame="RAS", mm_per_unit=1)


def test_its_points_lie_evenly_on_the_traced_surface(sampled):
    mesh = sampled.mesh
    areas = np.bincount(mesh.triangle_labels, triangle_areas(mesh.vertices.points, mesh.triangles()))
    assert np.bincount(sampled.labels) / 20_000 == pytest.approx(areas / areas.sum(), abs=0.015)
    assert sampled.labelling.used == [1, 4, 7]
    gaps = KDTree(sample_mesh(mesh, 600_000).points).query(sampled.points)[0]
    assert gaps.mean() < 0.15 and gaps.max() < 1


def test_points_and_voxels_are_saved_without_tracing(sampled, tmp_path, monkeypatch):
    monkeypatch.setattr(label_map, "mask_surface", None)
    save(sampled, tmp_path / "points.ply")
    save(to_frame(sampled, "LPS"), tmp_path / "labels.nii.gz")
    assert load(tmp_path / "labels.nii.gz").label_map.segments[4].mask.count == 8 * 36 * 20


def test_an_npz_has_its_voxels_and_for_numpys_users_its_mesh(sampled, tmp_path):
    save(sampled, tmp_path / "whole.npz")
    assert list(measure(load(tmp_path / "whole.npz"))) == list(measure(sampled))
    assert np.array_equal(np.load(tmp_path / "whole.npz")["mesh_points"], sampled.mesh.vertices.points)
