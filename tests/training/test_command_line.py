from pathlib import Path

import pytest

from medpoints.training.cli import main
from medpoints.training.commands import COMMANDS


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("prepare in --out o --task segment", {"source": Path("in"), "out": Path("o"), "task": "segment"}),
        ("train frame d -o o", {"task": "frame", "data": "d", "out": Path("o")}),
        (
            "train holes d -o o --no-augment --minutes=1.5 --seed 0",
            {"task": "holes", "data": "d", "out": Path("o"), "augment": False, "minutes": 1.5, "seed": 0},
        ),
        (
            "reproduce table2 segment d -o o --augment",
            {"table": "table2", "task": "segment", "data": "d", "out": Path("o"), "augment": True},
        ),
        ("evaluate m d", {"model": "m", "data": Path("d")}),
        ("evaluate m d --fold 2 --json", {"model": "m", "data": Path("d"), "fold": 2, "as_json": True}),
    ],
)
def test_a_command_gets_only_what_was_typed_and_gives_the_exit_code(monkeypatch, line, expected):
    calls, name = [], line.split()[0]
    monkeypatch.setitem(COMMANDS, name, lambda **values: calls.append(values) or 7)
    assert main(line.split()) == 7 and calls == [expected]


@pytest.mark.parametrize(
    "line",
    ["", "fit", "train classify d", "train name d -o o", "train frame d -o o --steps many", "evaluate m d --fold 6"],
)
def test_a_mistyped_command_exits_with_2(line, capsys):
    assert main(line.split()) == 2 and "usage" in capsys.readouterr().err.lower()


@pytest.mark.parametrize("name", COMMANDS)
def test_help(name, capsys):
    assert main([name, "-h"]) == 0 and "--out" in capsys.readouterr().out


def test_a_command_that_fails_exits_with_1(tmp_path, capsys):
    assert main(["prepare", str(tmp_path / "none"), "-o", str(tmp_path / "out")]) == 1
    assert "neither a folder" in capsys.readouterr().err
