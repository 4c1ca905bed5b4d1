"""The command that teaches the segmenter a user's own structures."""

from pathlib import Path
from typing import Annotated

import typer

from ...core.data.results import Marks
from ...core.formats.saving import failing_as, make_folder
from .files import open_input
from .options import Files, Force, Frame, MmPerUnit
from .outputs import check_is_no_input, distinct, identities_in
from .reporting import fail, note, or_fail, say, showing_progress

_SUFFIX = ".safetensors"


def teach(
    files: Files,
    out: Annotated[Path, typer.Option("-o", "--output", metavar="MODEL", help=f"The model, as NAME{_SUFFIX}.")],
    steps: Annotated[int | None, typer.Option(min=1, help="Fewer are quicker, and rougher. By default, 400.")] = None,
    seed: Annotated[int, typer.Option(min=0, help="For the random numbers.")] = 0,
    force: Force = False,
    frame: Frame = None,
    mm_per_unit: MmPerUnit = None,
) -> None:
    """Teach the segmenter new structures from a few labelled cases. It keeps those that it knows."""
    if out.is_dir():
        fail(f"{out}: This is a folder. Name a file for the model, such as {out / f'taught{_SUFFIX}'}.")
    with or_fail():
        check_is_no_input(out, identities_in(*files))
        if out.exists() and not force:
            fail(f"{out}: It already exists. Add --force to replace it.")
        make_folder(out.parent)
        from ...core.tasks.teach import teaching

        shown = ""

        def watch(marks: Marks) -> None:
            nonlocal shown
            shown = f": Dice {marks.mean_dice:.2f} on {marks.left_out}" if marks.dice else ""

        # One at a time, since only a sample of each is kept.
        cases = (open_input(path, frame, mm_per_unit, None) for path in distinct(files))
        with showing_progress() as progress:
            model = teaching.teach(
                cases,
                steps=steps or teaching.STEPS,
                seed=seed,
                progress=lambda done, step: progress(done, step + shown),
                watch=watch,
            )
        with failing_as(out):
            model.save(out)
    say(f"{out}: {teaching.summary_of(model)}")
    dice = model.about["lesson"]["left_out_dice"]
    for name, value in dice.items():
        say(f"  {name}: Dice {value:.3f} on the case that was left out")
    if not dice:
        note("No case could be left out, so there is no Dice. Check the model on another case.")
