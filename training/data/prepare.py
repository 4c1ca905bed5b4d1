"""Turning subjects into a prepared data set."""

from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

import numpy as np

from ...core.anatomy.identity import standard_name
from ...core.anatomy.names import natural
from ...core.errors import MedPointsError
from .prepared import FOLDS, write_manifest, write_subject
from .sources import SubjectReader


def prepare(
    sources: list[SubjectReader], class_names: tuple[str, ...], measured: bool, out: Path, report: Callable[[str], None]
) -> int:
    """Write the data set, and return how many subjects could not be used. Each of those is reported."""
    if out.exists() and any(out.iterdir()):
        raise MedPointsError(f"{out} is not empty. Choose a new folder for the prepared data set.")
    folds = _folds(sources)
    out.mkdir(parents=True, exist_ok=True)
    rows, left_out, merged = [], set(), defaultdict(set)
    for number, source in enumerate(sources):
        try:
            structures = source.read()
            left_out |= {part.name for part in structures if part.kind < 0 and not part.form}
            structures = [part for part in structures if part.kind >= 0 or part.form]
            if not structures:
                raise MedPointsError("none of its structures belongs to a class. Name yours with --classes.")
        except MedPointsError as error:
            report(f"Skipped {source.name}: {error}")
            continue
        for part in structures:
            if not part.form:
                merged[class_names[part.kind]].add(standard_name(part.name))
        file = f"{number:06d}"
        for kind, voxels in source.voxels().items():
            np.save(out / f"{file}.{kind}.npy", voxels)
        place = {"name": source.name, "file": file, "fold": source.fold or folds[source.patient], "split": source.split}
        rows.append(place | {"structures": write_subject(out, file, structures)})
        if len(sources) <= 100 or (number + 1) % 100 == 0:
            report(f"[{number + 1}/{len(sources)}] {source.name}: {len(structures)} structures")
    if left_out:
        report(f"Left out, since no class takes them: {', '.join(sorted(left_out))}")
    for name, members in merged.items():
        if len(members) > 1:
            report(f"The class {name} merges {', '.join(sorted(members, key=natural))}.")
    if any(len(members) > 1 for members in merged.values()):
        report("To keep those apart, train with --by structure.")
    if not rows:
        raise MedPointsError(
            "No subject could be used. A subject is a label map, or a folder of masks or named meshes."
        )
    write_manifest(out, class_names, measured, rows)
    return len(sources) - len(rows)


def _folds(sources: list[SubjectReader]) -> dict[str, int]:
    splits: dict[str, str | None] = {}
    for source in sources:
        if splits.setdefault(source.patient, source.split) != source.split:
            raise MedPointsError(f"The patient {source.patient!r} is in two splits, which would flatter every score.")
    patients = np.random.default_rng(0).permutation(sorted(splits)).tolist()
    return {patient: place % FOLDS + 1 for place, patient in enumerate(patients)}
