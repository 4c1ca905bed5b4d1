"""The training commands. On argparse, so that a training machine needs none of the viewer's libraries."""

import argparse
import sys
from functools import partial
from pathlib import Path
from typing import Any

from ..core.errors import MedPointsError

_say = partial(print, flush=True)
_MAIN_TASKS = ("classify", "segment", "complete")
_EXTRA = ("accelerate", "matplotlib", "pyarrow")
_SETTINGS: dict[str, tuple[type, str]] = {
    "preset": (str, "compact, paper or miniature"),
    "by": (str, "class, or structure: a label for each side and level"),
    "borrow_from": (str, "weights to start the preset's network from, wherever they fit: a file, or 'shipped'"),
    "start_from": (str, "weights to fine-tune: a file, or 'shipped'"),
    "fold": (int, "the test fold, 1 to 5; the one before it validates"),
    "steps": (int, "the length of the run"),
    "minutes": (float, "the length of the run, by the clock"),
    "batch_size": (int, "clouds a step, in each process"),
    "optimiser": (str, "muon or adam"),
    "learning_rate": (float, "at its peak; it falls linearly to 0"),
    "weight_decay": (float, "as in AdamW"),
    "precision": (str, "bf16, fp32, or auto: bf16 where the processor has it"),
    "workers": (int, "processes that draw samples; a GPU wants one a core"),
    "seed": (int, "of the weights and the samples"),
    "validate_every": (int, "steps between scores on val"),
    "validation_samples": (int, "clouds in each such score"),
}


def main(arguments: list[str] | None = None) -> int:
    options = vars(_parser().parse_args(arguments))
    try:
        return options.pop("command")(**options) or 0
    except (MedPointsError, OSError) as error:
        print(error, file=sys.stderr)
    except ModuleNotFoundError as error:
        if error.name not in _EXTRA:
            raise
        print(f"This needs {error.name}. In MedPoints' folder, run: pip install '.[training]'", file=sys.stderr)
    except KeyboardInterrupt:
        print("Stopped. A training run goes on from its last checkpoint if you repeat the command.", file=sys.stderr)
    return 1


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="medpoints")
    commands = parser.add_subparsers(required=True)

    def command(name: str, function: Any, **options: Any) -> argparse.ArgumentParser:
        subparser = commands.add_parser(name, help=function.__doc__, description=function.__doc__, **options)
        subparser.set_defaults(command=function)
        return subparser

    prepare = command("prepare", _prepare)
    prepare.add_argument("source", type=Path, help="a folder of subjects, or MedPointS as a zip, folder or parquet")
    prepare.add_argument("-o", "--out", type=Path, required=True, help="a new folder")
    prepare.add_argument("--classes", help="your class list as text or JSON, or 'shipped'")
    prepare.add_argument("--task", choices=_MAIN_TASKS, help="which part of MedPointS' zip to take")

    train = command("train", _train, argument_default=argparse.SUPPRESS)
    train.add_argument("task", choices=(*_MAIN_TASKS, "frame", "holes"))
    reproduce = command("reproduce", _reproduce, argument_default=argparse.SUPPRESS)
    reproduce.add_argument("table", choices=("table1", "table2"))
    reproduce.add_argument("task", choices=_MAIN_TASKS)
    for subparser in (train, reproduce):
        subparser.add_argument("data", help="a prepared data set")
        subparser.add_argument("-o", "--out", type=Path, required=True, help="the run's folder; a run in it resumes")
        subparser.add_argument("--config", type=Path, help="a TOML file of these settings; options override it")
        subparser.add_argument("--augment", action=argparse.BooleanOptionalAction, help="deform, crop and mix samples")
        for name, (kind, text) in _SETTINGS.items():
            subparser.add_argument(f"--{name.replace('_', '-')}", type=kind, help=text)

    evaluate = command("evaluate", _evaluate)
    evaluate.add_argument("model", help=f"a weights file, or a shipped model: {', '.join(_MAIN_TASKS)}")
    evaluate.add_argument("data", type=Path, help="a prepared data set")
    evaluate.add_argument("-o", "--out", type=Path, help="a folder for scores.json, scores.md and confusion.png")
    evaluate.add_argument("--split", choices=("train", "val", "test"), default="test")
    evaluate.add_argument("--fold", type=int, choices=range(1, 6), help="the test fold; by default the model's own")
    evaluate.add_argument("--device")
    evaluate.add_argument("--json", dest="as_json", action="store_true", help="print JSON in place of tables")
    return parser


def _prepare(source: Path, out: Path, classes: str | None, task: str | None) -> int:
    """Turn label maps, named meshes or MedPointS into a prepared data set."""
    from .data import medpoints
    from .data.prepare import prepare
    from .data.sources import find_subjects
    from .data.vocabulary import Vocabulary

    from_paper = medpoints.is_medpoints(source)
    if not (from_paper or source.is_dir()):
        raise MedPointsError(f"{source} is neither a folder of subjects nor a copy of MedPointS.")
    if classes is None:
        vocabulary = medpoints.VOCABULARY if from_paper else Vocabulary()
    else:
        vocabulary = Vocabulary() if classes == "shipped" else Vocabulary.read(Path(classes))
    sources = medpoints.find_medpoints(source, task, vocabulary) if from_paper else find_subjects(source, vocabulary)
    skipped = prepare(sources, vocabulary.names, not from_paper, out, _say)
    _say(f"Prepared {len(sources) - skipped} of {len(sources)} subjects in {out}.")
    return int(skipped > 0)


def _train(out: Path, **options: Any) -> None:
    """Train a model, or resume the run that is in the output folder."""
    from .config import settings_for
    from .loop import Run

    run = Run(settings_for(out, options), out, _say)
    run.report(f"The best weights are in {run.train()}")


def _reproduce(table: str, out: Path, **options: Any) -> None:
    """Train and score each row of the paper's Table 1 (encoders) or Table 2 (switches)."""
    from .config import settings_for
    from .evaluation.tables import reproduce

    config = settings_for(out, options, {"preset": "paper"})
    if config.model_config().compact or config.start_from:
        raise MedPointsError("The tables compare the paper's designs from scratch: use the preset paper or miniature.")
    reproduce(table, config, out, _say)


def _evaluate(
    model: str, data: Path, out: Path | None, split: str, fold: int | None, device: str | None, as_json: bool
) -> None:
    """Score a model by the authors' protocol and by a sound one."""
    import json

    from ..core.devices import resolve_device
    from ..core.models import load_model, task_of
    from .data.prepared import Dataset
    from .evaluation.protocols import evaluate

    task, path = (model, None) if model in _MAIN_TASKS else (task_of(model), model)
    loaded = load_model(task, path, resolve_device(device))
    # Any other fold's test subjects were among those that it was trained on.
    fold = fold or loaded.about.get("settings", {}).get("fold") or None
    scores = evaluate(loaded, Dataset.read(data).split(split, fold))
    if out:
        scores.write(out)
    _say(json.dumps(scores.summary()) if as_json else scores.tables())
