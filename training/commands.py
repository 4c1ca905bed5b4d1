"""The training commands, whose options are in `cli.py`. It imports nothing heavy."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from ..core.errors import MedPointsError

_say = partial(print, flush=True)
MAIN_TASKS = ("classify", "segment", "complete")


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
    """Score a model by the authors' protocol, by a sound one, and as users get its results."""
    import json

    from ..core.networks.models import load_model, task_of
    from .data.prepared import Dataset
    from .devices import training_device
    from .evaluation.protocols import evaluate

    task, path = (model, None) if model in MAIN_TASKS else (task_of(model), model)
    loaded = load_model(task, path, training_device(device))
    # Any other fold's test subjects were among those that it was trained on.
    fold = fold or loaded.about.get("settings", {}).get("fold") or None
    scores = evaluate(loaded, Dataset.read(data).split(split, fold))
    if out:
        scores.write(out)
    _say(json.dumps(scores.summary()) if as_json else scores.tables())


COMMANDS: dict[str, Callable[..., int | None]] = {
    "prepare": _prepare,
    "train": _train,
    "evaluate": _evaluate,
    "reproduce": _reproduce,
}
"""Each is given only the options that were typed, and may return an exit code."""
