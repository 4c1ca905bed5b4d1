"""The prepared data set: a manifest, and for each subject two arrays that are read from disk as they are needed."""

from __future__ import annotations

import json
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from ...core.anatomy.identity import identity_of
from ...core.anatomy.names import natural
from ...core.atomic import atomic_path
from ...core.errors import MedPointsError
from ...core.geometry.sampling import sample_triangles, triangle_areas

FORMAT = "medpoints-prepared"
FORMAT_VERSION = 2
FOLDS = 5
SPLITS = ("train", "val", "test")
MANIFEST = "manifest.json"
SKIN = "skin"
NO_CLASS = -1
_MM2_PER_POINT = 1.5
_POINTS_PER_STRUCTURE = (16_384, 65_536)


@dataclass(frozen=True, eq=False)
class Structure:
    """A shuffled, even sample of one structure's surface, in RAS millimetres.

    `kind` indexes the data set's classes, or is `NO_CLASS`. `normals` are int8 and point outwards, or are all zero if
    unknown. `form` is empty for a structure as it was labelled, and otherwise names another surface of the same subject
    that it is part of, such as the bones as a threshold gives them. Forms that begin with `SKIN` go around the rest.
    """

    name: str
    kind: int
    area: float
    points: np.ndarray
    normals: np.ndarray
    low: np.ndarray
    high: np.ndarray
    form: str = ""

    @classmethod
    def of(cls, name: str, kind: int, area: float, points: np.ndarray, normals: np.ndarray | None = None) -> Structure:
        packed = np.zeros(points.shape) if normals is None else np.rint(127 * normals)
        return cls(name, kind, area, points.astype(np.float32), packed.astype(np.int8), points.min(0), points.max(0))

    @classmethod
    def sampled(
        cls, name: str, kind: int, vertices: np.ndarray, triangles: np.ndarray, rng: np.random.Generator
    ) -> Structure:
        area = float(triangle_areas(vertices, triangles).sum())
        count = int(np.clip(area / _MM2_PER_POINT, *_POINTS_PER_STRUCTURE))
        points, chosen = sample_triangles(vertices, triangles, count, rng)
        a, b, c = vertices[triangles[chosen].T]
        normals = np.cross(b - a, c - a)
        normals /= np.linalg.norm(normals, axis=1, keepdims=True)
        outwards = np.sign(((points - points.mean(0)) * normals).sum())  # the enclosed volume's sign
        return cls.of(name, kind, area, points, outwards * normals)

    def replace(self, **changes: Any) -> Structure:
        return replace(self, **changes)


@dataclass(frozen=True, eq=False)
class Subject:
    name: str
    fold: int
    split: str | None
    stem: Path
    entries: list[dict[str, Any]]

    @cached_property
    def kinds(self) -> set[int]:
        return {entry["kind"] for entry in self.entries if not entry.get("form")}

    @cached_property
    def forms(self) -> list[str]:
        return sorted({entry.get("form", "") for entry in self.entries} - {""})

    def voxels(self, kind: str) -> np.ndarray | None:
        """Its "labels", which count its structures from 1, or its "ct", on a grid along RAS; None if it has none."""
        return _voxels(Path(f"{self.stem}.{kind}.npy"))

    def structures(self, form: str = "") -> list[Structure]:
        return [part for part in _structures(self) if part.form == form]


@dataclass(frozen=True)
class Dataset:
    """Unless it is `measured`, its lengths only resemble millimetres. `has_forms` holds for all its splits alike."""

    class_names: tuple[str, ...]
    subjects: list[Subject]
    measured: bool
    has_forms: bool = False

    @classmethod
    def read(cls, folder: Path) -> Dataset:
        try:
            manifest = json.loads((folder / MANIFEST).read_bytes())
            if manifest["format"] != FORMAT or manifest["version"] > FORMAT_VERSION:
                raise MedPointsError(f"{folder}: a newer MedPoints, or another program, prepared this folder.")
            subjects = [
                Subject(row["name"], row["fold"], row["split"], folder / row["file"], row["structures"])
                for row in manifest["subjects"]
            ]
            return cls(tuple(manifest["classes"]), subjects, manifest["measured"], any(s.forms for s in subjects))
        except (OSError, KeyError, TypeError, json.JSONDecodeError) as error:
            raise MedPointsError(
                f"{folder}: this is no prepared data set ({error}). Run `medpoints prepare`."
            ) from error

    @property
    def has_normals(self) -> bool:
        """Whether any structure came from voxels or faces, and so has an inside."""
        return any(part.normals[:16].any() for subject in self.subjects for part in subject.structures())

    def split(self, name: str, fold: int | None = None) -> Dataset:
        """The subjects of a split: as their source declared them or, 3/1/1, with `fold` (1 to 5) as the test fold."""

        def split_of(subject: Subject) -> str:
            if subject.split and fold is None:
                return subject.split
            return {0: "test", FOLDS - 1: "val"}.get((subject.fold - (fold or FOLDS)) % FOLDS, "train")

        chosen = [subject for subject in self.subjects if split_of(subject) == name]
        if not chosen:
            raise MedPointsError(f"None of the data set's {len(self.subjects)} subjects is in the split {name!r}.")
        return replace(self, subjects=chosen)

    def by_structure(self) -> Dataset:
        """The same subjects with each structure as a class of its own: kidney_left and kidney_right for kidney."""

        def name_in(entry: dict[str, Any]) -> str:
            identity = identity_of(entry["name"])
            return (identity.structure or identity.name) if identity else entry["name"]

        def renumbered(entry: dict[str, Any]) -> dict[str, Any]:
            return entry if entry["kind"] == NO_CLASS else entry | {"kind": names.index(name_in(entry))}

        entries = [entry for subject in self.subjects for entry in subject.entries if entry["kind"] != NO_CLASS]
        names = tuple(sorted(set(map(name_in, entries)), key=natural))
        subjects = [replace(subject, entries=list(map(renumbered, subject.entries))) for subject in self.subjects]
        return replace(self, class_names=names, subjects=subjects)


def write_subject(folder: Path, file: str, structures: list[Structure]) -> list[dict[str, Any]]:
    """Store a subject's arrays, and return its structures' entries for the manifest."""
    for field in ("points", "normals"):
        np.save(folder / f"{file}.{field}.npy", np.concatenate([getattr(part, field) for part in structures]))
    return [
        {"name": part.name, "kind": part.kind, "area": part.area, "count": len(part.points)}
        | {"low": part.low.tolist(), "high": part.high.tolist(), "form": part.form}
        for part in structures
    ]


def write_manifest(folder: Path, class_names: Iterable[str], measured: bool, subjects: list[dict[str, Any]]) -> None:
    manifest = {"format": FORMAT, "version": FORMAT_VERSION, "classes": list(class_names)}
    manifest |= {"measured": measured, "subjects": subjects}
    with atomic_path(folder / MANIFEST) as temporary:
        temporary.write_text(json.dumps(manifest), encoding="utf-8")


@lru_cache(maxsize=100)
def _voxels(path: Path) -> np.ndarray | None:
    return np.load(path, mmap_mode="r") if path.exists() else None


@lru_cache(maxsize=100)  # each subject holds two files open
def _structures(subject: Subject) -> tuple[Structure, ...]:
    ends = np.cumsum([entry["count"] for entry in subject.entries])[:-1]
    points, normals = (
        np.split(np.asarray(np.load(f"{subject.stem}.{field}.npy", mmap_mode="r")), ends)
        for field in ("points", "normals")
    )
    return tuple(
        Structure(
            entry["name"],
            entry["kind"],
            entry["area"],
            own,
            outward,
            np.array(entry["low"]),
            np.array(entry["high"]),
            form=entry.get("form", ""),
        )
        for entry, own, outward in zip(subject.entries, points, normals, strict=True)
    )
