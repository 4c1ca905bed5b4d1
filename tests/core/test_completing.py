"""Fills as solids, with the shipped completer, on the sample's label map and on shapes whose answer is known."""

import json

import nibabel
import numpy as np
import pytest
import trimesh
from scipy.spatial import KDTree

from medpoints.core import Cloud, MedPointsError, Plane, Sphere, complete, load, measure, save
from medpoints.core.convert.patches import patch_surface
from medpoints.core.convert.solids import solids_of
from medpoints.core.geometry.booleans import to_manifold
from medpoints.core.geometry.frames import change_of_frame
from medpoints.core.geometry.seams import meeting
from medpoints.core.tasks.complete.completion import PATCH_COMPLETER
from medpoints.core.tasks.complete.masking import scan_edge
from medpoints.resources import SAMPLE_LABEL_MAP


@pytest.fixture(scope="module")
def chest():
    return load(SAMPLE_LABEL_MAP)


@pytest.fixture(scope="module")
def image():
    return nibabel.load(SAMPLE_LABEL_MAP)


@pytest.fixture(scope="module")
def ids(chest):
    return {name: label for label, name in chest.label_names.items()}


@pytest.fixture
def opened(tmp_path, chest):
    """A label map with the sample's names, and any others."""

    def of(voxels, affine, **names):
        (tmp_path / "labels.json").write_text(json.dumps(chest.label_names | {v: k for k, v in names.items()}))
        image = nibabel.Nifti1Image(voxels, affine)
        image.header.set_xyzt_units("mm")
        nibabel.save(image, tmp_path / "case.nii")
        return load(tmp_path / "case.nii")

    return of


@pytest.fixture
def written(tmp_path):
    """A cloud's voxels as nibabel reads them, their affine, and their numbers by name."""

    def of(cloud):
        (folder := tmp_path / "out").mkdir(exist_ok=True)
        save(cloud, folder / "out.nii")
        image, names = nibabel.load(folder / "out.nii", mmap=False), load(folder / "out.nii").label_names
        return np.asarray(image.dataobj), image.affine, {name: label for label, name in names.items()}

    return of


def dice(a, b):
    return 2 * (a & b).sum() / (a.sum() + b.sum())


def bitten(image, label, radius):
    """Its voxels, those of a structure's highest part, and the centre of that."""
    voxels = np.asarray(image.dataobj).astype(np.uint8)
    cells = np.argwhere(voxels == label)
    world, erased = nibabel.affines.apply_affine(image.affine, cells), np.zeros(voxels.shape, bool)
    centre = world[world[:, 2] > np.quantile(world[:, 2], 0.98)].mean(axis=0)
    erased[*cells[np.linalg.norm(world - centre, axis=1) < radius].T] = True
    return voxels, erased, centre


@pytest.mark.parametrize("slack", [0, 4])
def test_an_erased_part_comes_back_and_no_other_voxel_changes(image, ids, opened, written, slack):
    voxels, erased, centre = bitten(image, ids["liver"], 45)
    rest, region = voxels * ~erased, Sphere(centre, 45 + slack)
    result = complete(opened(rest, image.affine), region, structure="liver")
    found, _, names = written(result.cloud)
    made_up = found == names["liver (generated)"]
    assert dice(made_up & (rest == 0), erased) > 0.9
    assert np.isin(rest[found != rest], (0, ids["liver"])).all()
    assert region.contains(nibabel.affines.apply_affine(image.affine, np.argwhere(found != rest))).all()
    ml = abs(np.linalg.det(image.affine)) / 1000
    counts = (rest == ids["liver"]).sum(), (made_up | (found == ids["liver"])).sum()
    assert result.volumes_ml == pytest.approx(np.multiply(counts, ml))
    assert np.array_equal(result.cloud.points[result.cloud.generated], result.generated)
    assert result.uncertainty.shape == (len(result.generated),) and 0.2 < result.uncertainty.mean() < 8


def test_the_model_is_least_sure_far_from_what_is_left(chest, image, ids):
    region = Sphere(bitten(image, ids["liver"], 60)[2], 60)
    result = complete(chest, region, structure="liver")
    depths = region.depths(result.generated)
    assert result.uncertainty[depths > 30].mean() > 1.5 * result.uncertainty[depths < 6].mean()


def test_a_sphere_in_a_gap_completes_the_structure_that_is_named(image, ids, opened):
    voxels, erased, centre = bitten(image, ids["liver"], 45)
    cloud, region = opened(voxels * ~erased, image.affine), Sphere(centre, 48)
    nearest, named = (complete(cloud, region, **options).cloud for options in ({}, {"structure": "Liver"}))
    assert ids["liver"] not in nearest.labels[nearest.generated]
    assert set(named.labels[named.generated]) == {ids["liver"]}
    with pytest.raises(MedPointsError, match=r"no structure called 'brain'.*liver"):
        complete(cloud, region, structure="brain")


def test_a_fill_goes_round_a_tumour_but_takes_its_room_from_the_rest_of_the_body(image, ids, opened, written):
    voxels, erased, centre = bitten(image, ids["spleen"], 30)
    rest = (voxels == ids["spleen"]) * ~erased * np.uint8(ids["spleen"])
    (x, y, z), cells = np.median(np.argwhere(erased), axis=0).astype(int), np.argwhere(voxels == ids["spleen"])
    rest[x - 2 : x + 2, y - 2 : y + 2, z - 1 : z + 1] = 201
    around = tuple(map(slice, (cells.min(axis=0) - 8).clip(0), cells.max(axis=0) + 8))
    rest[around][rest[around] == 0] = 200
    cloud = opened(rest, image.affine, body=200, tumour=201)
    found, _, names = written(complete(cloud, Sphere(centre, 33), structure="spleen").cloud)
    assert np.array_equal(found == 201, rest == 201)
    assert dice((found == names["spleen (generated)"]) & (rest == 200), erased) > 0.8


def test_the_frame_and_the_unit_do_not_change_the_fill(chest, image, ids):
    spleen, region = chest["spleen"], Sphere(bitten(image, ids["spleen"], 30)[2], 30)
    change = change_of_frame("RAS", "LIA", 0.001)
    other = complete(spleen.moved(change).replace(frame="LIA", mm_per_unit=1000), region.moved(change))
    usual = complete(spleen, region)
    assert other.volumes_ml == pytest.approx(usual.volumes_ml, rel=0.002)
    assert 1000 * other.uncertainty.mean() == pytest.approx(usual.uncertainty.mean(), rel=0.1)


def cut_off(image, label, share):
    """The image without the slices that hold so much of a structure, from below; and how many those are."""
    first = int(np.quantile(np.argwhere(np.asarray(image.dataobj) == label)[:, 2], share))
    part = image.slicer[:, :, first:]
    return np.asarray(part.dataobj).astype(np.uint8), part.affine, first


def test_beyond_the_scans_edge_the_grid_grows_and_what_was_measured_stays(image, ids, opened, written):
    voxels, affine, first = cut_off(image, ids["spleen"], 0.25)
    cloud, true = opened(voxels, affine), (np.asarray(image.dataobj) == ids["spleen"]).sum()
    result = complete(cloud, scan_edge(cloud, "spleen")[1], structure="spleen")
    found, grown, names = written(result.cloud)
    added = found.shape[2] - voxels.shape[2]
    assert 0 < added < first and "grid has grown" in result.notices[0]
    assert np.array_equal(found[:, :, added:], voxels) and grown @ (0, 0, added, 1) == pytest.approx(affine[:, 3])
    assert np.isin(found, (ids["spleen"], names["spleen (generated)"])).sum() == pytest.approx(true, rel=0.12)
    assert not result.cloud.label_map.is_cut_off(ids["spleen"]) and result.cloud.label_map.is_cut_off(ids["liver"])


def test_the_grid_does_not_grow_through_a_side_that_cuts_nothing_off(image, ids, opened, written):
    voxels, erased, centre = bitten(image, ids["spleen"], 40)
    rest = (voxels == ids["spleen"]) * ~erased * np.uint8(ids["spleen"])
    rest = rest[:, :, : np.argwhere(rest)[:, 2].max() + 2]
    assert erased[:, :, rest.shape[2] :].any()
    assert written(complete(opened(rest, image.affine), Sphere(centre, 43)).cloud)[0].shape == rest.shape


def test_the_whole_volume_of_an_organ_that_is_cut_off_lies_in_its_interval(chest, image, ids, opened):
    cloud = opened(*cut_off(image, ids["spleen"], 0.25)[:2])
    rows = {row.structure: row for row in measure(cloud, estimate=True)}
    spleen, true = rows["spleen"], measure(chest["spleen"])[0].volume_ml
    assert spleen.volume_ml < spleen.whole_low_ml < true < spleen.whole_high_ml < 1.4 * true
    assert spleen.whole_low_ml < spleen.whole_ml < spleen.whole_high_ml and not spleen.generated
    assert rows["aorta"].cut_off and rows["aorta"].whole_ml is None and rows["heart"].whole_ml is None
    assert all(row.whole_ml is None for row in measure(cloud))


def test_a_sliver_of_an_organ_is_given_no_whole_volume(image, ids, opened):
    voxels, affine, _ = cut_off(image, ids["spleen"], 0.75)
    rows = measure(opened(voxels * (voxels == ids["spleen"]), affine), estimate=True)
    assert rows[0].whole_ml is None and "Too little of spleen" in rows.notices[-1]


def test_only_a_structure_that_is_cut_off_has_an_edge(chest):
    assert scan_edge(chest, "kidney_left")[1].normal == pytest.approx((0, 0, -1))
    for structure, words in (("heart", "does not cut off heart"), ("kidney", "Name one")):
        with pytest.raises(MedPointsError, match=words):
            scan_edge(chest, structure)
    with pytest.raises(MedPointsError, match="no label map"):
        scan_edge(chest.without_source(), "liver")


AXES = np.array([45, 30, 24])


def ellipsoid():
    return trimesh.creation.icosphere(5).apply_scale(AXES)


def misses(points):
    """About how far points lie from the ellipsoid."""
    return np.abs(np.linalg.norm(points / AXES, axis=1) - 1) / np.linalg.norm(points / AXES**2, axis=1)


@pytest.mark.parametrize(
    "region", [Sphere((20, 20, 12), 22), Plane((25, 0, 0), (1, 0, 0)), Plane((5, 0, 0), (1, 0, 0), 12)]
)
def test_a_meshs_fill_is_one_closed_solid_with_no_ledge(region, tmp_path):
    whole = ellipsoid()
    result = complete(whole, region)
    save(result.cloud, tmp_path / "filled.stl")
    mesh = trimesh.load_mesh(tmp_path / "filled.stl")
    assert mesh.is_volume and mesh.body_count == 1 and mesh.euler_number == 2
    assert result.volumes_ml == pytest.approx((whole.volume / 1000, mesh.volume / 1000), rel=1e-4)
    assert mesh.volume == pytest.approx(whole.volume, rel=0.06)
    depths = region.depths(mesh.vertices)
    assert misses(mesh.vertices[np.abs(depths) < 0.5]).max() < 0.25
    outside = whole.vertices[region.depths(whole.vertices) < -0.5]
    assert KDTree(mesh.vertices).query(outside)[0].max() < 1e-4
    patch = trimesh.Trimesh(*patch_surface(result.cloud))
    assert patch.body_count == 1 and region.depths(patch.vertices).min() > -0.5


def test_a_meshs_fill_keeps_out_of_its_neighbour(tmp_path):
    ball = trimesh.creation.icosphere(3, 10).apply_translation((0, 0, 26))
    trimesh.boolean.difference([ellipsoid(), ball.copy()]).export(tmp_path / "organ.stl")
    ball.export(tmp_path / "ball.stl")
    cloud = load(tmp_path)
    filled = complete(cloud, Sphere((0, 0, 24), 20), structure="organ").cloud
    first, second = (to_manifold(each.vertices, each.triangles) for each in solids_of(filled))
    assert (first ^ second).volume() < 1 and min(first.volume(), second.volume()) == pytest.approx(
        ball.volume, rel=1e-4
    )


def test_bare_points_are_completed_beyond_a_plane_at_their_own_density():
    points = trimesh.sample.sample_surface(ellipsoid(), 8000, seed=0)[0]
    plane = Plane((22, 0, 0), (1, 0, 0))
    gone = plane.depths(points) > 0
    result = complete(Cloud(points[~gone]), plane)
    assert len(result.generated) == pytest.approx(gone.sum(), rel=0.35) and (plane.depths(result.generated) >= 0).all()
    assert misses(result.generated).mean() < 3 and "measured only on" in result.notices[0]


def test_a_plane_that_misses_adds_nothing(chest):
    result = complete(chest, Plane((0, 0, 500), (0, 0, 1)), structure="liver")
    assert not len(result.generated) and result.cloud.source is chest.source and "No surface" in result.notices[0]


def test_a_patch_completer_of_an_earlier_release_still_fills_spheres(chest, image, ids):
    region = Sphere(bitten(image, ids["spleen"], 30)[2], 30)
    result = complete(chest["spleen"], region, model=PATCH_COMPLETER)
    assert result.cloud.label_map.segments[ids["spleen"]].generated and region.contains(result.generated).all()
    with pytest.raises(MedPointsError, match="only spheres and holes"):
        complete(chest["spleen"], Plane(region.centre, (0, 0, 1)), model=PATCH_COMPLETER)


def test_a_surface_that_misses_the_rim_is_bent_to_meet_it_and_left_alone_elsewhere():
    measured, drawn = (trimesh.creation.icosphere(5, radius) for radius in (30, 30.8))
    region = Sphere((0, 0, 30), 20)
    vertices = meeting((drawn.vertices, drawn.faces), (measured.vertices, measured.faces), region.depths)[0]
    radii, depths = np.linalg.norm(vertices, axis=1), region.depths(drawn.vertices)
    assert radii[np.abs(depths) < 0.3] == pytest.approx(30, abs=0.06)
    assert radii[depths > 8] == pytest.approx(30.8)


def test_a_mask_smaller_than_a_voxel_does_not_ask_for_a_huge_sample(chest):
    result = complete(chest, Sphere(chest["liver"].points[0], 0.3), structure="liver")
    assert len(result.generated) < 256
