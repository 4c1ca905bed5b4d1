"""Fitting a lesson to a few labelled cases. The shipped segmenter stays as it is, so nothing is forgotten."""

from collections import deque
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize, one_hot
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn

from ....resources import WEIGHTS
from ...data.results import Marks
from ...errors import MedPointsError
from ...networks.lesson import Lesson, context
from ...networks.models import Model
from ...networks.optimiser import optimisers
from ...progress import Progress, silent
from ...runtime.compiling import without_waiting
from ..segment.taught import is_familiar
from .examples import Example, Syllabus, syllabus_of
from .views import View, view_of

STEPS = 400
_STEPS_A_VIEW = 6
_KEPT_VIEWS = 30
_MARKS_EVERY = 20
_LEFT_OUT_UNTIL = 0.7
"""Of the steps. With so few cases, the one that was left out is too valuable never to learn from."""
_RATE, _DECAY, _WARM_UP, _AVERAGING = 1e-2, 0.1, 20, 0.9
_RELEARNING = 0.5
"""What it is worth for the lesson to name a shipped structure itself. So it does only where the segmenter errs."""
_READING = 0.05

Watch = Callable[[Marks], bool | None]


def teach(
    examples: Any, *, steps: int = STEPS, seed: int = 0, progress: Progress = silent, watch: Watch | None = None
) -> Model:
    """A segmenter that knows the shipped structures and those of the `examples`, which are labelled clouds or paths.

    `watch` is given the marks on a case that was left out as they change, and stops the teaching by returning True.
    The last marks are in the model's `about`.
    """
    if not isinstance(steps, int) or steps < 1:
        raise MedPointsError(f"Teaching takes a whole number of steps, at least 1, not {steps!r}.")
    model = Model.read(WEIGHTS / "segment.safetensors")  # its own copy, since a model moves to where it is run
    with torch.no_grad(), without_waiting():
        syllabus = syllabus_of(examples, model, lambda done, step: progress(_READING * done, step))
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        lesson = Lesson(syllabus.lesson, model.config)
    with torch.enable_grad():
        lesson, marks = _fit(lesson, syllabus, model, steps, np.random.default_rng(seed), progress, watch)
    about = {"cases": len(syllabus.examples), "steps": marks.step, "seed": seed, "left_out_dice": marks.dice}
    return replace(model, lesson=lesson.eval(), about=model.about | {"lesson": about})


def summary_of(model: Model) -> str:
    """A sentence on what a taught model has learnt."""
    new, cases = model.names[len(model.class_names) :], model.about["lesson"]["cases"]
    learnt = f"It has learnt {', '.join(new)}" if new else "It has no new structure, and has learnt corrections"
    return f"{learnt} from {cases} case{'s' * (cases > 1)}."


def _fit(
    lesson: Lesson,
    syllabus: Syllabus,
    model: Model,
    steps: int,
    rng: np.random.Generator,
    progress: Progress,
    watch: Watch | None,
) -> tuple[Lesson, Marks]:
    """The moving average of the weights, which is sound at whatever step the user stops."""
    left_out = _one_to_spare(syllabus.examples)
    exam = left_out and view_of(left_out, syllabus, model)
    waiting = deque(example for example in syllabus.examples if example is not left_out)
    views: deque[View] = deque(maxlen=_KEPT_VIEWS)
    solvers, is_new = optimisers(lesson, "muon", _RATE, _DECAY), torch.from_numpy(syllabus.is_new)
    averaged: Any = AveragedModel(lesson, multi_avg_fn=get_ema_multi_avg_fn(_AVERAGING))
    marks = Marks(0, steps, left_out and left_out.name, {})
    for step in range(1, steps + 1):
        progress(_READING + (1 - _READING) * (step - 1) / steps, "Teaching")
        if step % _STEPS_A_VIEW == 1 or step <= _STEPS_A_VIEW:
            views.append(view_of(waiting[0], syllabus, model, rng))
            waiting.rotate(-1)
            _add_to_signatures(lesson, views[-1])
        view = views[rng.integers(len(views))]
        lesson.zero_grad()
        _loss(lesson(view.levels, view.features)[0], view, is_new).backward()
        torch.nn.utils.clip_grad_norm_(lesson.parameters(), 1.0)
        for solver in solvers:
            solver.param_groups[0]["lr"] = _RATE * min(step / _WARM_UP, 1 - (step - 1) / steps)
            solver.step()
        averaged.update_parameters(lesson)
        if step % _MARKS_EVERY and step < steps:
            continue
        marks = marks._replace(step=step, dice=_dice(averaged.module, exam, syllabus) if exam else marks.dice)
        if watch and watch(marks):
            break
        if exam and left_out and step >= _LEFT_OUT_UNTIL * steps:
            exam = None
            waiting.appendleft(left_out)
    averaged.module.signatures.copy_(normalize(lesson.signatures))
    return averaged.module, marks


def _one_to_spare(examples: list[Example]) -> Example | None:
    """The last whose structures the others have too."""
    held = [set(np.unique(example.codes).tolist()) - {0} for example in examples]
    spare = [each for each, own in zip(examples, held, strict=True) if all(sum(c in h for h in held) > 1 for c in own)]
    return spare[-1] if spare else None


@torch.no_grad()
def _add_to_signatures(lesson: Lesson, view: View) -> None:
    members = view.codes == torch.arange(1, len(lesson.signatures) + 1)[:, None]
    lesson.signatures.add_(members.float() @ context(view.levels))


def _loss(logits: Tensor, view: View, is_new: Tensor) -> Tensor:
    """Cross-entropy of the lesson and the segmenter together, and soft Dice, without which a small gland is lost."""
    probabilities, count = logits.softmax(-1), logits.shape[1] - 1
    truth = (view.codes[:, None] == torch.arange(1, count + 1)).float()
    new = is_new[1 : count + 1]
    own = probabilities[:, :-1] * truth
    right = (own * torch.where(new, 1, _RELEARNING)).sum(1) + probabilities[:, -1] * view.known
    # Where the segmenter errs on a structure that is not taught, leaving the point to it is still the best there is.
    right = torch.where(truth.any(1), right, probabilities[:, -1])
    sizes = truth.sum(0)
    dice, weights = 2 * own.sum(0) / (probabilities[:, :-1].sum(0) + sizes + 1e-6), new * sizes / (sizes + 4)
    return -(right + 1e-9).log().mean() + ((1 - dice) * weights).sum() / weights.sum().clamp(min=1)


@torch.no_grad()
def _dice(lesson: Lesson, view: View, syllabus: Syllabus) -> dict[str, float]:
    """Of the new structures or, if there are none, of those that are taught again."""
    count, codes = len(lesson.config.names), lesson(view.levels, view.features)[0].argmax(1)
    if lesson.config.in_a_body:
        codes[~is_familiar(lesson.signatures, view.levels, codes)] = count
    chosen = one_hot(codes, count + 1).bool()
    found = chosen[:, :-1] | (chosen[:, -1:] & torch.from_numpy(syllabus.covered[1 : count + 1].T)[view.likeliest])
    truth = view.codes[:, None] == torch.arange(1, count + 1)
    dice = 2 * (found & truth).sum(0) / (found.sum(0) + truth.sum(0)).clamp(min=1)
    new = syllabus.is_new[1 : count + 1]
    marked = np.flatnonzero(truth.any(0).numpy() & (new | ~new.any()))
    return {lesson.config.names[code]: round(float(dice[code]), 4) for code in marked}
