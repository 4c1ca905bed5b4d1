"""The manual's examples run, and its links lead somewhere."""

import re
import shlex
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

from medpoints.app.cli import application
from medpoints.core import load, save
from medpoints.resources import SAMPLE
from medpoints.training.config import RunConfig

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(language):
    return [
        pytest.param(code, id=f"{page.stem}-{number}")
        for page in PAGES
        for number, code in enumerate(re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.M | re.S))
    ]


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """What the examples say the reader has: the sample, and a folder of labelled subjects."""
    monkeypatch.chdir(tmp_path)
    shutil.copy(SAMPLE, "chest.ply")
    chest = load(SAMPLE)
    (tmp_path / "subjects").mkdir()
    for number in range(5):
        save(chest.subset(np.arange(number, len(chest), 5)), f"subjects/{number}.ply")
    return tmp_path


@pytest.mark.parametrize("code", blocks("console"))
def test_commands(code, folder):
    for line in code.splitlines():
        prompt, program, *arguments = shlex.split(line, comments=True)
        assert (prompt, program) == ("$", "medpoints")
        result = CliRunner().invoke(application, arguments, catch_exceptions=False)
        assert result.exit_code == 0, f"{line}\n{result.output}"


@pytest.mark.parametrize("code", blocks("python"))
def test_python(code, folder):
    assert subprocess.check_output([sys.executable, "-c", code])


@pytest.mark.parametrize("code", blocks("toml"))
def test_settings(code):
    settings = tomllib.loads(code)
    encoder = RunConfig.of({"task": "classify", "data": "prepared"} | settings).model_config().encoder
    assert {name: getattr(encoder, name) for name in settings["encoder"]} == settings["encoder"]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links(page):
    for file, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
