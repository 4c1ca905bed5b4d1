"""The paper's data set, MedPointS: as its zip, unpacked or not, and as its Hugging Face parquet files."""

import re
import zipfile
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np

from ...core.anatomy.classes import CLASSES
from ...core.errors import MedPointsError
from ...core.inputs.geometry import Placement
from .prepared import Structure
from .sources import SubjectReader, from_points
from .vocabulary import Vocabulary

NAMES = (
    "adrenalgland", "aorta", "autochthon", "bladder", "brain", "breast", "bronchie", "celiactrunk", "cheek",
    "clavicle", "colon", "costa", "duodenum", "esophagus", "eyeball", "femur", "gallbladder", "gluteusmaximus",
    "heart", "hip", "humerus", "iliacartery", "iliacvena", "iliopsoas", "inferiorvenacava", "kidney", "liver", "lung",
    "mediastinaltissue", "pancreas", "portalveinandsplenicvein", "smallbowel", "spleen", "stomach", "thymus",
    "thyroid", "trachea", "uterocervix", "uterus", "vertebrae", "gonads", "sacrum", "clavicula", "pulmonaryartery",
    "rib", "scapula",
)  # fmt: skip
"""Class id 1 first."""
VOCABULARY = Vocabulary(
    tuple(NAMES), tuple(sorted(zip(NAMES, range(len(NAMES)), strict=True), key=lambda p: -len(p[0])))
)
PARTS = {"classify": "classification", "complete": "completion", "segment": "segmentation"}
_FILE = re.compile(rf"(?:^|/)({'|'.join(PARTS.values())})/fold([1-5])/(.+)/([^/.][^/]*)\.ply$")
# The hub's clouds are normalised. Augmentation thinks in millimetres, so they are given an ordinary size.
_NOMINAL_RADIUS_MM = {"shape": 50.0, "scene": 150.0}


def is_medpoints(path: Path) -> bool:
    if path.is_file():
        return path.suffix.lower() in (".zip", ".parquet")
    return any(path.rglob("*.parquet")) or any(any(path.glob(f"{part}/fold[1-5]")) for part in PARTS.values())


def find_medpoints(path: Path, task: str | None, vocabulary: Vocabulary) -> list[SubjectReader]:
    tables = sorted(path.rglob("*.parquet")) if path.is_dir() else [path] * (path.suffix.lower() == ".parquet")
    try:
        if tables:
            return [source for table in tables for source in _rows(table, vocabulary)]
        if path.is_dir():
            names = [file.relative_to(path).as_posix() for file in path.rglob("*.ply")]
            return _patients(names, lambda name: (path / name).read_bytes(), task, vocabulary)
        archive = zipfile.ZipFile(path)
    except (OSError, zipfile.BadZipFile, ValueError) as error:
        raise MedPointsError(f"{path}: {error}") from error
    return _patients(archive.namelist(), archive.read, task, vocabulary)


def _patients(
    names: list[str], read: Callable[[str], bytes], task: str | None, vocabulary: Vocabulary
) -> list[SubjectReader]:
    matches = [match for name in sorted(names) if (match := _FILE.search(name))]
    parts = {PARTS[task]} if task else {match[1] for match in matches}
    if len(parts) > 1:
        raise MedPointsError(f"this holds {' and '.join(sorted(parts))}. Choose one with --task.")
    files = defaultdict(list)
    for match in matches:
        folders = match[3].split("/")
        # The partial shapes are left aside: training masks the targets afresh by the same rule.
        if match[1] in parts and "partial" not in folders:
            files[match[4], int(match[2])].append((match.string, next(name for name in folders if name != "target")))
    # The authors' folds are kept for comparison with their tables, even where a patient is in several.
    return [
        SubjectReader(f"fold{fold}/{patient}", patient, partial(_read_files, found, read, vocabulary), fold=fold)
        for (patient, fold), found in files.items()
    ]


def _read_files(files: list[tuple[str, str]], read: Callable[[str], bytes], vocabulary: Vocabulary) -> list[Structure]:
    from plyfile import PlyData, PlyParseError

    structures = []
    for name, folder in files:
        try:
            vertices = PlyData.read(BytesIO(read(name)))["vertex"]
            points = np.column_stack([vertices[axis] for axis in "xyz"])
            if folder == "pcd":
                labels = np.loadtxt(BytesIO(read(re.sub(r"pcd/([^/]+)\.ply$", r"coarse_label/\1.seg", name))), ndmin=1)
                structures += _labelled(points, labels.astype(int), vocabulary)
            else:
                structures.append(from_points(folder, _kind(folder, vocabulary), points))
        except (OSError, KeyError, ValueError, IndexError, PlyParseError, zipfile.BadZipFile) as error:
            raise MedPointsError(f"{name}: {error}") from error
    return structures


def _rows(path: Path, vocabulary: Vocabulary) -> Iterator[SubjectReader]:
    from pyarrow.parquet import ParquetFile

    table = ParquetFile(path)
    if "label" not in table.schema_arrow.names or not {"target", "data", "partial"} & set(table.schema_arrow.names):
        raise ValueError("MedPointS' tables have the column label, and one of data, partial and target.")
    for group in range(table.num_row_groups):
        for row in range(table.metadata.row_group(group).num_rows):
            name = f"{path.stem}/{group}/{row}"
            yield SubjectReader(name, name, partial(_read_row, table, group, row, vocabulary))


@lru_cache(maxsize=1)
def _row_group(table: Any, group: int) -> Any:
    return table.read_row_group(group)


def _read_row(table: Any, group: int, row: int, vocabulary: Vocabulary) -> list[Structure]:
    values = _row_group(table, group).slice(row, 1).to_pylist()[0]
    points = np.array(next(values[name] for name in ("target", "data", "partial") if name in values), float)
    labels = np.array(values["label"])
    one_hot = labels.shape[-1:] == (len(NAMES),)
    ids = (labels.argmax(-1) + 1 if one_hot else labels.astype(int)).ravel()
    placement = Placement.by_spread(points)
    points = placement.apply(points) * _NOMINAL_RADIUS_MM["scene" if len(ids) > 1 else "shape"]
    return _labelled(points, np.resize(ids, len(points)), vocabulary)


def _labelled(points: np.ndarray, ids: np.ndarray, vocabulary: Vocabulary) -> list[Structure]:
    if len(ids) != len(points) or ids.min() < 1 or ids.max() > len(NAMES):
        raise MedPointsError(f"each of its {len(points)} points needs one class id from 1 to {len(NAMES)}.")
    named = {number: NAMES[number - 1] for number in np.unique(ids).tolist()}
    return [from_points(name, _kind(name, vocabulary), points[ids == number]) for number, name in named.items()]


def _kind(name: str, vocabulary: Vocabulary) -> int:
    if not vocabulary.prefixes and name in NAMES:
        name = next((kind.name for kind in CLASSES if NAMES.index(name) + 1 in kind.medpoints_ids), name)
    return vocabulary.kind_of(name)
