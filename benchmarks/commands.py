"""Whole commands, each beside a script that does the least that the job needs.

Usage: python benchmarks/commands.py LABEL_MAP CT. Every run is a new process, so imports count, as they do for a user.
"""

import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from medpoints import Cloud, load, save
from medpoints.resources import SAMPLE

ROUNDS, CASES = 3, 2
MEDPOINTS = str(Path(sys.executable).with_name("medpoints"))
READ = "import sys, nibabel, numpy as np; voxels = np.asarray(nibabel.load(sys.argv[1]).dataobj)\n"
SURFACE_NETS = """
from vtkmodules.util.numpy_support import numpy_to_vtk
from vtkmodules.vtkCommonDataModel import vtkImageData
from vtkmodules.vtkFiltersCore import vtkSurfaceNets3D
image, nets = vtkImageData(), vtkSurfaceNets3D()
image.SetDimensions(*voxels.shape)
image.GetPointData().SetScalars(numpy_to_vtk(voxels.ravel("F")))
nets.SetInputData(image)
nets.GenerateLabels(int(voxels.max()), 1, int(voxels.max()))
nets.Update()
"""
MARCHING_CUBES = "import torch; from skimage.measure import marching_cubes; marching_cubes(voxels, 300)"


def seconds(command: list[str]) -> float:
    start = time.perf_counter()
    subprocess.run(command, check=True, capture_output=True, env=os.environ | {"MEDPOINTS_COMPILE": "first"})
    return time.perf_counter() - start


def compare(what: str, ours: list[str], beside: str, script: str, path: str = "", cases: int = 1) -> None:
    commands = [MEDPOINTS, *ours, "--force"], [sys.executable, "-c", script, path]
    rounds = [list(map(seconds, commands)) for _ in range(ROUNDS)]
    own, theirs = (statistics.median(column) for column in zip(*rounds, strict=True))
    print(f"| {what} | {own / cases:.1f} s | {beside} | {theirs:.1f} s | {own / cases / theirs:.1f}× |", flush=True)


def main(label_map: str, ct: str, scratch: Path) -> None:
    save(Cloud(load(SAMPLE).points), points := str(scratch / "points.ply"))
    out, bones = str(scratch / "out.ply"), str(scratch / "bones.nii.gz")
    cases = [shutil.copy(label_map, scratch / f"{number}.nii.gz") for number in range(CASES)]
    for names in Path(label_map).parent.glob("labels.json"):
        shutil.copy(names, scratch)
    print("| Command | Time | Beside | Its time | Ratio |\n" + "|---" * 5 + "|")
    compare("`segment`, 65,536 points", ["segment", points, "-o", out], "importing torch", "import torch")
    beside = "reading it and VTK's SurfaceNets"
    compare("`convert`, label map to points", ["convert", label_map, out], beside, READ + SURFACE_NETS, label_map)
    beside = "importing torch, reading it and marching cubes"
    command = ["segment", ct, "--by", "structure", "-o", bones]
    compare("`segment`, CT to label map", command, beside, READ + MARCHING_CUBES, ct)
    command = ["audit", *map(str, cases), "-o", str(scratch / "audit.csv")]
    compare(f"`audit`, each of {CASES} label maps", command, "reading it", READ, label_map, CASES)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(*sys.argv[1:3], Path(folder))
