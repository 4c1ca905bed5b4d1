import numpy as np
import pytest
import trimesh

from medpoints.training.cli import main


def write_subject(folder, rng):
    """Three shapes that stand in for organs, each in its own place."""
    folder.mkdir(parents=True)
    shapes = {
        "liver": trimesh.creation.icosphere(2, 50),
        "kidney_left": trimesh.creation.box((30, 40, 90)).apply_translation((110, 0, 0)),
        "aorta": trimesh.creation.cylinder(9, 220).apply_translation((0, -90, 0)),
    }
    for name, shape in shapes.items():
        shape.apply_scale(rng.uniform(0.9, 1.1, 3)).export(folder / f"{name}.stl")


@pytest.fixture(scope="session")
def subjects(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("subjects"), np.random.default_rng(0)
    for number in range(5):
        write_subject(folder / f"patient{number}", rng)
    return folder


@pytest.fixture(scope="session")
def prepared(subjects, tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    (folder / "classes.txt").write_text("liver\n\nKidney\r\naorta\n")
    assert main(["prepare", str(subjects), "-o", str(folder / "set"), "--classes", str(folder / "classes.txt")]) == 0
    return folder / "set"
