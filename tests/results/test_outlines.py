"""A large label map is sampled from its voxels, and traced only when its triangles are asked for."""

import numpy as np
import pytest
from scipy.spatial import KDTree

from medpoints import load, measure, save
from medpoints.core.convert import tracing
from medpoints.core.convert.sampling import sample_mesh
from medpoints.core.formats import to_frame
from medpoints.core.geometry.masks import Mask
from medpoints.core.geometry.sampling import triangle_areas
from medpoints.core.geometry.voxels import Grid


@pytest.fixture
def masks():
    x, y, z = np.indices((40, 36, 30))
    voxels = 1 * ((x - 22) ** 2 + (y - 18) ** 2 + (z - 16) ** 2 < 12**2)
    voxels[:8, :, :20], voxels[39, 35, 29] = 4, 7  # one against the grid's sides, and a single voxel
    affine = np.diag([-0.8, 0.8, 2, 1])
    return Mask.each_in(Grid(voxels.shape, affine, affine, "RAS", 1.0), voxels)


@pytest.fixture
def outlined(masks, monkeypatch):
    monkeypatch.setattr(tracing, "_FEW_RUNS", 0)
    return sample_mesh(tracing.traced(masks), 20_000)


def test_its_points_lie_evenly_on_the_traced_surface(masks, outlined):
    mesh = tracing.traced(masks).in_full
    areas = np.bincount(mesh.triangle_labels, triangle_areas(mesh.vertices.points, mesh.triangles()))
    assert np.bincount(outlined.labels) / 20_000 == pytest.approx(areas / areas.sum(), abs=0.015)
    assert outlined.labelling.used == [1, 4, 7]
    gaps = KDTree(sample_mesh(mesh, 600_000).points).query(outlined.points)[0]
    assert gaps.mean() < 0.15 and gaps.max() < 1


def test_points_and_voxels_are_saved_without_tracing(outlined, tmp_path, monkeypatch):
    monkeypatch.setattr(tracing, "mask_surface", None)
    save(outlined, tmp_path / "points.ply")
    save(to_frame(outlined, "LPS"), tmp_path / "labels.nii.gz")
    assert load(tmp_path / "labels.nii.gz").source.outline.masks[4].count == 8 * 36 * 20


def test_it_gives_what_a_traced_one_does(masks, outlined, tmp_path):
    traced = sample_mesh(tracing.traced(masks).in_full, 20_000)
    save(outlined, tmp_path / "whole.npz")
    for cloud in (outlined, load(tmp_path / "whole.npz")):
        assert np.array_equal(cloud.mesh.vertices.points, traced.mesh.vertices.points)
        assert np.array_equal(cloud.source.part_of, cloud.labels)
        assert [row.area_mm2 for row in measure(cloud)] == [row.area_mm2 for row in measure(traced)]
