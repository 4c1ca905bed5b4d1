"""Each feature through the API, on a small input and on one about nine times as large.

Usage: python benchmarks/features.py LABEL_MAP CT BONE OTHER_SIDE. The images are thinned to every third voxel of each
slice for the small input, and the meshes have each triangle split in nine for the large one.
"""

import shutil
import sys
import tempfile
from collections.abc import Callable
from itertools import count
from pathlib import Path

import nibabel
import trimesh
from manifold3d import Manifold
from timing import seconds

from medpoints import Sphere, audit, classify, implant, load, measure, mirror_and_register, save, segment
from medpoints.core.formats import save_structures
from medpoints.core.geometry.booleans import from_manifold, to_manifold
from medpoints.core.tasks.implant.implanting import Workshop
from medpoints.core.tasks.implant.results import Request
from medpoints.core.tasks.warm_up import warm_up

ROUNDS, DEFECT_MM = 2, 32
Jobs = dict[str, Callable[[], object]]


def on_images(label_map: Path, ct: Path, folder: Path, step: int) -> Jobs:
    """Each opens its file anew, as a cloud remembers what was worked out from it."""
    for names in label_map.parent.glob("labels.json"):
        shutil.copy(names, folder)
    labels, image, numbers = folder / "labels.nii.gz", folder / "ct.nii.gz", count()
    for given, thinned in ((label_map, labels), (ct, image)):
        nibabel.save(nibabel.load(given).slicer[::step, ::step], thinned)
    return {
        "open a label map": lambda: load(labels),
        "and measure it": lambda: measure(load(labels)),
        "and audit it": lambda: audit(load(labels)),
        "and segment it, to a label map": lambda: save(segment(labels, by="structure"), folder / "out.nii.gz"),
        "and save a closed STL of each structure": lambda: save_structures(
            load(labels), folder / f"solids {next(numbers)}", ".stl"
        ),
        "a CT to a label map of its bones": lambda: save(segment(image, by="structure"), folder / "out.nii.gz"),
    }


def on_bones(bone: Path, other_side: Path, folder: Path, splits: int) -> Jobs:
    whole, guide = (to_manifold(mesh.vertices, mesh.faces) for mesh in map(trimesh.load_mesh, (bone, other_side)))
    centre, paths = load(bone).points[0], [folder / "damaged.stl", folder / "guide.stl"]
    for solid, path in zip((whole - Manifold.sphere(DEFECT_MM, 64).translate(centre), guide), paths, strict=True):
        trimesh.Trimesh(*from_manifold(solid.refine(splits))).export(path)
    workshop, moves = Workshop(paths[0], paths[1]), count()
    workshop.draft(Request(Sphere(centre, 1.5 * DEFECT_MM)))
    return {
        "name a bone": lambda: classify(paths[1]),
        "mirror and register it": lambda: mirror_and_register(*paths),
        "find its defect, and make the implant": lambda: implant(paths[0]).piece,
        "the same with a guide, and the repaired bone": lambda: implant(paths[0], None, paths[1]).repaired,
        "a draft after the sphere has moved": lambda: workshop.draft(
            Request(Sphere(centre + 2 * next(moves), 1.4 * DEFECT_MM))
        ),
    }


def main(label_map: Path, ct: Path, bone: Path, other_side: Path) -> None:
    warm_up()
    with tempfile.TemporaryDirectory() as first, tempfile.TemporaryDirectory() as second:
        small, large = (
            on_images(label_map, ct, Path(folder), step) | on_bones(bone, other_side, Path(folder), splits)
            for folder, step, splits in ((first, 3, 1), (second, 1, 3))
        )
        print("| Feature | Small | Large |\n" + "|---" * 3 + "|")
        for name in small:
            times = (seconds(jobs[name], ROUNDS) for jobs in (small, large))
            print(f"| {name} |", *(f"{each:.2f} s |" for each in times), flush=True)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:5]))
