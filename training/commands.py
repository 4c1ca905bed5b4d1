"""The training commands and their options, which `cli.py` turns into a command line. It imports nothing heavy."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, Literal, NamedTuple, get_args

from ..core.errors import MedPointsError

_say = partial(print, flush=True)
_MainTask = Literal["classify", "segment", "complete"]
_MAIN_TASKS = get_args(_MainTask)


class Parameter(NamedTuple):
    """With no `flags`, an argument. A `bool` with two flags is switched on by the first and off by the second."""

    name: str
    kind: Any
    help: str
    flags: tuple[str, ...] = ()
    required: bool = True


class Command(NamedTuple):
    """`run` is given only the parameters that were typed, and may return an exit code."""

    run: Callable[..., int | None]
    parameters: tuple[Parameter, ...]

    @property
    def help(self) -> str:
        return self.run.__doc__ or ""


def _option(name: str, kind: Any, text: str, *flags: str) -> Parameter:
    return Parameter(name, kind, text, flags or (f"--{name.replace('_', '-')}",), required=False)


def _prepare(source: Path, out: Path, classes: str | None = None, task: str | None = None, forms: bool = False) -> int:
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
    sources = (
        medpoints.find_medpoints(source, task, vocabulary) if from_paper else find_subjects(source, vocabulary, forms)
    )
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
    model: str,
    data: Path,
    out: Path | None = None,
    split: str = "test",
    fold: int | None = None,
    device: str | None = None,
    as_json: bool = False,
) -> None:
    """Score a model by the authors' protocol and by a sound one."""
    import json

    from ..core.networks.models import load_model, task_of
    from .data.prepared import Dataset
    from .devices import training_device
    from .evaluation.protocols import evaluate

    task, path = (model, None) if model in _MAIN_TASKS else (task_of(model), model)
    loaded = load_model(task, path, training_device(device))
    # Any other fold's test subjects were among those that it was trained on.
    fold = fold or loaded.about.get("settings", {}).get("fold") or None
    scores = evaluate(loaded, Dataset.read(data).split(split, fold))
    if out:
        scores.write(out)
    _say(json.dumps(scores.summary()) if as_json else scores.tables())


_OUT = ("-o", "--out")
_DEVICE = _option("device", str, "cpu, cuda, cuda:1 or mps. By default, an NVIDIA card if one works, else the CPU.")
_RUN = (
    Parameter("data", str, "A prepared data set."),
    Parameter("out", Path, "The run's folder. A run in it resumes.", _OUT),
    _option("config", Path, "A TOML file of these settings. Options override it."),
    _option("augment", bool, "Deform, crop and mix samples.", "--augment", "--no-augment"),
    _option("preset", str, "compact, paper or miniature."),
    _option("by", str, "class, or structure: a label for each side and level."),
    _option("borrow_from", str, "Weights to start the preset's network from, wherever they fit: a file, or 'shipped'."),
    _option("start_from", str, "Weights to fine-tune: a file, or 'shipped'."),
    _option("fold", int, "The test fold, 1 to 5. The one before it validates."),
    _option("steps", int, "The length of the run."),
    _option("minutes", float, "The length of the run, by the clock."),
    _option("batch_size", int, "Clouds a step, in each process. A batch too large for the GPU is taken in parts."),
    _option("optimiser", str, "muon or adam."),
    _option("learning_rate", float, "At its peak. It falls linearly to 0."),
    _option("weight_decay", float, "As in AdamW."),
    _option("precision", str, "bf16, fp32, or auto: bf16 where the processor has it."),
    _DEVICE,
    _option("workers", int, "Processes that draw samples. A GPU wants one a core."),
    _option("seed", int, "Of the weights and the samples."),
    _option("validate_every", int, "Steps between scores on val."),
    _option("validation_samples", int, "Clouds in each such score."),
)
_PREPARE = (
    Parameter("source", Path, "A folder of subjects, or MedPointS as a zip, folder or parquet."),
    Parameter("out", Path, "A new folder.", _OUT),
    _option("classes", str, "Your class list as text or JSON, or 'shipped'."),
    _option("task", _MainTask, "Which part of MedPointS' zip to take."),
    _option("forms", bool, "Also store fused bones, a skin, voxels and any CTs, as the shipped models learn from."),
)
_TRAIN = (Parameter("task", Literal[_MainTask, "frame", "holes", "bones", "solid"], "What the model is to do."), *_RUN)
_EVALUATE = (
    Parameter("model", str, f"A weights file, or a shipped model: {', '.join(_MAIN_TASKS)}."),
    Parameter("data", Path, "A prepared data set."),
    _option("out", Path, "A folder for scores.json, scores.md and confusion.png.", *_OUT),
    _option("split", Literal["train", "val", "test"], "The subjects to score on; test if unset."),
    _option("fold", Literal[1, 2, 3, 4, 5], "The test fold. By default, the model's own."),
    _DEVICE,
    _option("as_json", bool, "Print JSON in place of tables.", "--json"),
)
_REPRODUCE = (
    Parameter("table", Literal["table1", "table2"], "Which of the paper's tables."),
    Parameter("task", _MainTask, "What the models are to do."),
    *_RUN,
)
COMMANDS = {
    "prepare": Command(_prepare, _PREPARE),
    "train": Command(_train, _TRAIN),
    "evaluate": Command(_evaluate, _EVALUATE),
    "reproduce": Command(_reproduce, _REPRODUCE),
}
