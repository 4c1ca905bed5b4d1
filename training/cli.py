"""The command line of `commands.py`. It is on argparse, since a training machine may have no Typer."""

import sys
from argparse import SUPPRESS, ArgumentParser, BooleanOptionalAction
from pathlib import Path

from ..core.errors import MedPointsError
from .commands import COMMANDS, MAIN_TASKS

_EXTRA = ("accelerate", "matplotlib", "pyarrow")
_TASKS = (*MAIN_TASKS, "frame", "holes", "bones", "solid")
_DEVICE = "cpu, cuda, cuda:1 or mps. By default, an NVIDIA GPU if one works, else the CPU."


def main(arguments: list[str] | None = None) -> int:
    """The exit code: 2 for a command that is mistyped, and 1 for one that fails."""
    try:
        values = vars(_parser().parse_args(arguments))
    except SystemExit as end:
        return int(end.code or 0)
    try:
        return COMMANDS[values.pop("command")](**values) or 0
    except (MedPointsError, OSError) as error:
        print(error, file=sys.stderr)
    except ModuleNotFoundError as error:
        if error.name not in _EXTRA:
            raise
        print(f"This needs {error.name}. In MedPoints' folder, run: pip install '.[training]'", file=sys.stderr)
    except KeyboardInterrupt:
        print("Stopped. A training run goes on from its last checkpoint if you repeat the command.", file=sys.stderr)
    return 1


def _parser() -> ArgumentParser:
    parser = ArgumentParser(prog="medpoints")
    commands = parser.add_subparsers(dest="command", required=True)

    def command(name: str) -> ArgumentParser:
        text = COMMANDS[name].__doc__
        # An option that was not typed is left out, so that it does not override a run's stored settings.
        return commands.add_parser(name, help=text, description=text, allow_abbrev=False, argument_default=SUPPRESS)

    add = command("prepare").add_argument
    add("source", type=Path, help="A folder of subjects, or MedPointS as a zip, folder or parquet.")
    add("-o", "--out", type=Path, required=True, help="A new folder.")
    add("--classes", help="Your class list as text or JSON, or 'shipped'.")
    add("--task", choices=MAIN_TASKS, help="Which part of MedPointS' zip to take.")
    add("--forms", action="store_true", help="Also store fused bones, a skin, voxels and any CTs to learn from.")

    train = command("train")
    train.add_argument("task", choices=_TASKS, help="What the model is to do.")
    _add_run_options(train)

    add = command("evaluate").add_argument
    add("model", help=f"A weights file, or a shipped model: {', '.join(MAIN_TASKS)}.")
    add("data", type=Path, help="A prepared data set.")
    add("-o", "--out", type=Path, help="A folder for scores.json, scores.md and confusion.png.")
    add("--split", choices=("train", "val", "test"), help="The subjects to score on; test if unset.")
    add("--fold", type=int, choices=range(1, 6), help="The test fold. By default, the model's own.")
    add("--device", help=_DEVICE)
    add("--json", dest="as_json", action="store_true", help="Print JSON in place of tables.")

    reproduce = command("reproduce")
    reproduce.add_argument("table", choices=("table1", "table2"), help="Which of the paper's tables.")
    reproduce.add_argument("task", choices=MAIN_TASKS, help="What the models are to do.")
    _add_run_options(reproduce)
    return parser


def _add_run_options(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("data", help="A prepared data set.")
    add("-o", "--out", type=Path, required=True, help="The run's folder. A run in it resumes.")
    add("--config", type=Path, help="A TOML file of these settings. Options override it.")
    add("--augment", action=BooleanOptionalAction, help="Deform, crop and mix samples.")
    add("--preset", help="compact, paper or miniature.")
    add("--by", help="class, or structure: a label for each side and level.")
    add("--borrow-from", help="Weights to start the preset's network from, wherever they fit: a file, or 'shipped'.")
    add("--start-from", help="Weights to fine-tune: a file, or 'shipped'.")
    add("--fold", type=int, help="The test fold, 1 to 5. The one before it validates.")
    add("--steps", type=int, help="The length of the run.")
    add("--minutes", type=float, help="The length of the run, by the clock.")
    add("--batch-size", type=int, help="Clouds a step, in each process. One too large for the GPU is taken in parts.")
    add("--optimiser", help="muon or adam.")
    add("--learning-rate", type=float, help="At its peak. It falls linearly to 0.")
    add("--weight-decay", type=float, help="As in AdamW.")
    add("--precision", help="bf16, fp32, or auto: bf16 where the processor has it.")
    add("--device", help=_DEVICE)
    add("--workers", type=int, help="Processes that draw samples. A GPU wants one a core.")
    add("--seed", type=int, help="Of the weights and the samples.")
    add("--validate-every", type=int, help="Steps between scores on val.")
    add("--validation-samples", type=int, help="Clouds in each such score.")
