import subprocess
import sys

import numpy as np
from PIL import Image

PROGRAM = """
import sys
from medpoints.app.pictures import save_picture, save_scan_animation
save_picture(sys.argv[1], "front.png", size=(400, 300), legend=False)
save_picture(sys.argv[1], "back.png", side="P", size=(400, 300), background="white", legend=False)
save_scan_animation(sys.argv[1], "scan.gif", order="x", size=(200, 200), legend=False)
"""


def coloured_share(frame):
    return (np.ptp(np.asarray(frame.convert("RGB")), axis=2) > 40).mean()


def check_animation(path):
    with Image.open(path) as animation:
        first = coloured_share(animation)
        animation.seek(animation.n_frames - 1)
        assert animation.n_frames > 20 and coloured_share(animation) > first + 0.03


def test_pictures_from_python(organs, tmp_path):
    subprocess.run([sys.executable, "-c", PROGRAM, organs], cwd=tmp_path, check=True)
    front, back = (np.asarray(Image.open(tmp_path / name).convert("RGBA"), int) for name in ("front.png", "back.png"))
    assert front.shape == (300, 400, 4) and front[0, 0, 3] == 0 and back[0, 0].tolist() == [255] * 4
    for picture, column in ((front, 130), (back, 270)):
        red, _, blue, opacity = picture[150, column]
        assert opacity == 255 and red > blue + 30, "the liver is on the patient's right"
    check_animation(tmp_path / "scan.gif")


def test_the_scan_is_saved_as_an_animation(user, balls, tmp_path):
    user.show(balls)
    user.press("O")
    user.wait()
    user.answering(lambda: user.stage.tool.save_button.click(), tmp_path / "scan.gif")
    check_animation(tmp_path / "scan.gif")
