"""The training commands. On argparse, so that a training machine needs none of the viewer's libraries."""

import argparse
import sys
from dataclasses import fields
from functools import partial
from pathlib import Path
from typing import Any

from ..core.errors import MedPointsError

_say = partial(print, flush=True)


def main(arguments: list[str] | None = None) -> int:
    options = vars(_parser().parse_args(arguments))
    try:
        return options.pop("command")(**options) or 0
    except MedPointsError as error:
        print(error, file=sys.stderr)
        return 1


def _parser() -> argparse.ArgumentParser:
    from .config import RunConfig

    parser = argparse.ArgumentParser(prog="medpoints")
    commands = parser.add_subparsers(required=True)
    train = commands.add_parser("train", argument_default=argparse.SUPPRESS)
    train.set_defaults(command=_train)
    train.add_argument("task")
    train.add_argument("data")
    train.add_argument("-o", "--out", type=Path)
    for f in fields(RunConfig)[2:-1]:
        train.add_argument("--" + f.name.replace("_", "-"), type=type(f.default))
    return parser


def _train(out: Path, **settings: Any) -> None:
    from .config import RunConfig
    from .loop import Run

    Run(RunConfig.of(settings), out, _say).train()
