"""Makes the pictures in docs/images from the real window and the shipped models.

xvfb-run -a -s "-screen 0 1600x1000x24" python scripts/screenshot.py [FILE...]

The first picture is of the files, such as the label map that the sample was drawn from. With none, it is left as it is.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np

from medpoints import load, save
from medpoints.app.viewer.launch import prepare_process, start_application
from medpoints.core.data.edits import relabelled
from medpoints.resources import SAMPLE_LABEL_MAP

IMAGES = Path(__file__).parent.parent / "docs" / "images"


def with_mixed_ribs(folder: Path) -> Path:
    """The sample's label map, in which the front halves of four ribs have the number of the rib above."""
    cloud = load(SAMPLE_LABEL_MAP)
    assert cloud.label_map
    ids, moves = {name: label for label, name in cloud.label_names.items()}, {}
    for number in range(5, 9):
        rib = f"rib_left_{number}"
        middle, mask = np.median(cloud[rib].points[:, 1]), cloud.label_map.segments[ids[rib]].mask
        moves[ids[f"rib_left_{number - 1}"]] = {ids[rib]: mask.where(lambda at, middle=middle: at[:, 1] > middle)}
    save(relabelled(cloud, moves, by_person=False), folder / "chest.nii.gz")
    return folder / "chest.nii.gz"


def main(home: Path, files: list[Path]) -> None:
    prepare_process()
    application = start_application()
    from PyQt6.QtCore import QPointF

    from medpoints.app.viewer.folders import Folders
    from medpoints.app.viewer.self_test import wait_for_jobs
    from medpoints.app.viewer.window import Window

    window = Window(Folders.under(home))
    stage = window.stage

    def run(*commands: str) -> None:
        for command in commands:
            window.run(command)
            wait_for_jobs(window)

    def photograph(name: str) -> None:
        wait_for_jobs(window)
        window.messages.dismiss(*window.messages.cards)
        stage.screenshot()
        application.processEvents()
        window.grab().save(str(IMAGES / f"{name}.png"))

    window.resize(1360, 800)
    window.show()
    window.models.start()
    run("open_sample", "scans")
    stage.set_view(camera=stage.view.camera.orbited(15, 5))
    photograph("scans")
    run("inspect", "segment")
    run("fill")
    layer, pane = window.context.document.layers[0], stage.panes[0]
    hits = (pane.pointer(QPointF(x, y)).hit for x in range(0, pane.width(), 10) for y in range(0, pane.height(), 10))
    liver = [hit for hit in hits if hit and layer.describe(hit.row).startswith("liver")]
    middle = np.median([hit.world for hit in liver], axis=0)
    window.fill_tool.place(min(liver, key=lambda hit: np.linalg.norm(hit.world - middle)))
    photograph("fill")
    run("inspect")
    window.context.document.reset([])
    window.files.open([with_mixed_ribs(home)])
    wait_for_jobs(window)
    run("repair")
    photograph("repair")
    if files:
        run("inspect")
        window.context.document.reset([])
        window.resize(1440, 860)
        window.files.open(files)
        wait_for_jobs(window)
        stage.set_view(camera=stage.view.camera.orbited(15, 5))
        run("fit")
        photograph("viewer")
    window.shut_down()
    window.join()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder), [Path(name) for name in sys.argv[1:]])
