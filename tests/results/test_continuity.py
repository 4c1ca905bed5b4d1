import nibabel
import numpy as np
import pytest

from medpoints import MedPointsError, audit


def problems(label_map, voxels):
    nibabel.save(nibabel.Nifti1Image(voxels, np.diag([2.0, 2, 2, 1])), label_map)
    return {(each.structure, each.problem): each for each in audit(label_map) if each.problem != "misnamed"}


@pytest.mark.parametrize("axis", range(3))
def test_a_missing_slab_is_found_along_any_axis(label_map, voxels, axis):
    assert not problems(label_map, voxels)
    middle = (14, 20, 12)[axis]
    slab = np.moveaxis(voxels, axis, 0)[middle - 1 : middle + 2]
    slab[slab == 5] = 0
    finding = problems(label_map, voxels)["liver", "slab missing"]
    assert "6 mm" in finding.message and finding.position == pytest.approx((28, 40, 24), abs=2)


def test_an_island_is_found_and_a_speck_is_not(label_map, voxels):
    voxels[40, 35, 20] = 5
    assert not problems(label_map, voxels)
    voxels[38:43, 32:37, 18:23] = 5
    assert problems(label_map, voxels)["liver", "in pieces"].position == pytest.approx((80, 68, 40))


def test_a_cloud_with_no_labels_has_nothing_to_audit():
    with pytest.raises(MedPointsError, match="no labels"):
        audit(np.random.default_rng(0).random((200, 3)))
