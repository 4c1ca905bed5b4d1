"""The workspace file: every open cloud with its CT, how it is shown, the view, the tools and any list of cases.

It is a NumPy .npz archive, read without pickle. `manifest` is JSON, and cloud i has its arrays under "i/".
Every later release must read every `VERSION`.
"""

from __future__ import annotations

import json
import zipfile
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from ...core.atomic import atomic_path
from ...core.errors import MedPointsError
from ...core.formats.arrays import from_arrays, to_arrays
from ...core.progress import Progress, silent
from .cases import CaseList
from .layer import Layer, Look

SUFFIX = ".medpoints"
VERSION = 3
_FORMAT = "medpoints-workspace"


@dataclass(frozen=True)
class Workspace:
    layers: tuple[Layer, ...]
    active: int = 0
    view: dict[str, Any] = field(default_factory=dict)
    """The camera, the clipping plane, the slices and the tools, each as it describes itself."""
    cases: CaseList | None = None


def save_workspace(workspace: Workspace, path: Path) -> None:
    """It keeps nothing of a cloud's file, nor the notices that quote it, since that may name a patient."""
    manifest = {
        "format": _FORMAT,
        "version": VERSION,
        "active": workspace.active,
        "view": workspace.view,
        "cases": workspace.cases and workspace.cases.to_json(path.absolute().parent),
        "layers": [{"look": asdict(layer.look)} for layer in workspace.layers],
    }
    arrays: dict[str, Any] = {"manifest": np.array(json.dumps(manifest, default=sorted))}
    for place, layer in enumerate(workspace.layers):
        own = to_arrays(layer.cloud.replace(notices=()), with_image=True)
        arrays |= {f"{place}/{name}": values for name, values in own.items()}
    try:
        with atomic_path(path) as temporary, temporary.open("wb") as file:
            np.savez(file, **arrays)
    except OSError as error:
        raise MedPointsError(f"{path} could not be saved: {error.strerror or error}.") from error


def load_workspace(path: Path, progress: Progress = silent) -> Workspace:
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
            manifest = json.loads(archive["manifest"].item())
            if manifest["format"] != _FORMAT:
                raise ValueError(manifest["format"])
            if manifest["version"] > VERSION:
                raise MedPointsError("it was saved by a newer MedPoints. Update to open it.")
            layers = []
            for place, entry in enumerate(manifest["layers"]):
                progress(place / len(manifest["layers"]), "Reading the clouds")
                prefix = f"{place}/"
                arrays = {name.removeprefix(prefix): archive[name] for name in archive if name.startswith(prefix)}
                look: Any = {key: _frozen(value) for key, value in entry["look"].items()}
                layers.append(Layer.at_first(from_arrays(arrays), entry.get("source", ""), Look(**look)))
            cases = manifest.get("cases") and CaseList.from_json(manifest["cases"], path.absolute().parent)
            active = range(len(layers) or 1)[manifest["active"]]
            return Workspace(tuple(layers), active, dict(manifest["view"]), cases)
    except OSError as error:
        raise MedPointsError(f"{path.name} cannot be opened: {error.strerror or error}.") from error
    except MedPointsError as error:
        raise MedPointsError(f"{path.name} cannot be opened: {error}") from error
    except (zipfile.BadZipFile, EOFError, LookupError, TypeError, ValueError) as error:
        raise MedPointsError(f"{path.name} is damaged, or is not a MedPoints workspace.") from error


def _frozen(stored: Any) -> Any:
    """A look's sets, and the pairs in them, come back from JSON as lists."""
    if not isinstance(stored, list):
        return stored
    return frozenset(tuple(each) if isinstance(each, list) else each for each in stored)
