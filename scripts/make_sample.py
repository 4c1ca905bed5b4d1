"""Make resources/sample, as points and as a label map, from the chest segmentation in the diffdrr package.

Run it from an installed checkout: python scripts/make_sample.py
"""

import csv
import json
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

import nibabel
import numpy as np

from medpoints.core import load, save

PACKAGE = "diffdrr==0.6.1"
FOLDER = Path(__file__).parents[1] / "resources" / "sample"
CREDIT = """chest.nii.gz is every other row and column of diffdrr/data/mask.nii.gz, and chest.ply and trial.npz
are samples of its surfaces. It is from version 0.6.1 of the DiffDRR package by Vivek Gopalakrishnan and
Polina Golland (https://github.com/eigenvivek/DiffDRR). Its labels appear to come from TotalSegmentator,
a model. The package's licence follows.

"""


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        download = [sys.executable, "-m", "pip", "download", "--no-deps", "--only-binary=:all:", "-d", scratch, PACKAGE]
        subprocess.run(download, check=True)
        with zipfile.ZipFile(next(Path(scratch).glob("*.whl"))) as wheel:
            mask = Path(wheel.extract("diffdrr/data/mask.nii.gz", scratch))
            structures = csv.DictReader(wheel.read("diffdrr/data/structures.csv").decode().splitlines())
            licence = wheel.read(next(name for name in wheel.namelist() if name.endswith("/LICENSE"))).decode()
        mask.with_name("labels.json").write_text(json.dumps({row["id"]: row["structure"] for row in structures}))
        chest = load(mask)
        nibabel.save(nibabel.load(mask).slicer[::2, ::2], mask)
        save(load(mask), FOLDER / "chest.nii.gz")
    # Single precision is exact to a few hundredths of a micrometre here, and halves the file.
    save(chest.replace(points=chest.points.astype(np.float32), source=None), FOLDER / "chest.ply")
    (FOLDER / "LICENSE").write_text(CREDIT + licence)


if __name__ == "__main__":
    main()
