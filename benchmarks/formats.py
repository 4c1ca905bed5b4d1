"""Time and memory of saving and opening large files: python benchmarks/formats.py [MILLIONS_OF_POINTS...]

Each step runs in a new process, so that its peak memory is its own. Times are CPU seconds, without imports.
"""

import resource
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import nibabel
import numpy as np

from medpoints.core import Cloud, load, save
from medpoints.core.formats.registry import suffixes_for

MASKS, MASK_SHAPE = 117, (256, 256, 400)


def segmented(count: int) -> Cloud:
    rng = np.random.default_rng(0)
    names = {label: f"structure_{label}" for label in range(1, 40)}
    points, labels = rng.normal(0, 100, (count, 3)), rng.integers(1, 40, count)
    return Cloud(points, labels, names, confidence=rng.random(count, np.float32), frame="RAS", mm_per_unit=1.0)


def measured(step: Callable[[], object]) -> str:
    start = time.process_time()
    step()
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e9 if sys.platform == "darwin" else 1e6)
    return f"{time.process_time() - start:.2f} s, {peak:.2f} GB"


def saving(count: int, path: Path) -> str:
    save(segmented(10), path.with_stem("small"))
    cloud = segmented(count)
    return measured(lambda: save(cloud, path))


def saving_without_us(count: int, path: Path) -> str:
    """The same columns through pandas or VTK's writer, as they come."""
    cloud = segmented(count)
    columns = {"label": cloud.labels, "confidence": cloud.confidence}
    if path.suffix == ".csv":
        import pandas

        table = pandas.DataFrame(dict(zip("xyz", cloud.points.T, strict=True)) | columns)
        table["label_name"] = table["label"].map(cloud.label_names)
        return "pandas: " + measured(lambda: table.to_csv(path, index=False))
    if path.suffix == ".vtp":
        data = cloud.to_pyvista()
        return "VTK: " + measured(lambda: data.save(path))
    return ""


def loading(path: Path, small: Path) -> str:
    load(small)
    return measured(lambda: load(path))


def write_masks(folder: Path) -> None:
    """Balls 75 mm across in voxels of 1.5 mm. A third of the masks are empty, as many of TotalSegmentator's are."""
    rng = np.random.default_rng(0)
    ball = np.linalg.norm(np.indices((51, 51, 51)) - 25, axis=0) <= 25
    for number in range(MASKS):
        voxels = np.zeros(MASK_SHAPE, np.uint8, order="F")
        x, y, z = rng.integers(0, np.subtract(MASK_SHAPE, 51))
        voxels[x : x + 51, y : y + 51, z : z + 51] = ball * (number % 3 < 2)
        nibabel.save(nibabel.Nifti1Image(voxels, np.diag([1.5, 1.5, 1.5, 1])), folder / f"mask_{number}.nii.gz")


def main() -> None:
    counts = [int(float(millions) * 1e6) for millions in sys.argv[1:] or ("10",)]
    with tempfile.TemporaryDirectory() as scratch, ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        print("| Input | Save | Open | Saved by a peer |\n|---|---|---|---|")
        for suffix in suffixes_for("points"):
            path = Path(scratch, f"large{suffix}")
            for count in counts:
                saved = pool.submit(saving, count, path).result()
                opened = pool.submit(loading, path, path.with_stem("small")).result()
                peer = pool.submit(saving_without_us, count, path).result()
                print(f"| {suffix[1:].upper()}, {count:,} points | {saved} | {opened} | {peer} |", flush=True)
                path.unlink()
        (masks := Path(scratch, "masks")).mkdir()
        write_masks(masks)
        opened = pool.submit(loading, masks, masks / "mask_0.nii.gz").result()
        print(f"| {MASKS} masks of {' × '.join(map(str, MASK_SHAPE))} voxels | | {opened} | |")


if __name__ == "__main__":
    main()
