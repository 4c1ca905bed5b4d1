"""The list of commands."""

from typing import Annotated

import typer

from ...training.commands import COMMANDS as TRAINING_COMMANDS
from . import audits, files, implants, models, teaching

application = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"MedPoints {version('medpoints')}")
        raise typer.Exit


@application.callback()
def _common(
    _: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Name, segment and complete anatomical point clouds. For research use only."""


def _hand_to_training(context: typer.Context) -> None:
    from ...training.cli import main

    raise typer.Exit(main([str(context.info_name), *context.args]))


def doctor() -> None:
    """Show which device and kernels the models use, and why."""
    from ...core.networks.models import shipped_models
    from ...core.runtime.diagnosis import report

    print(*report(), *shipped_models(), sep="\n")


for _command in (files.info, files.convert, files.measure):
    application.command(rich_help_panel="Files")(_command)
for _command in (
    models.classify,
    models.segment,
    audits.audit,
    audits.repair,
    models.complete,
    implants.implant,
    doctor,
):
    application.command(rich_help_panel="Models")(_command)
application.command(rich_help_panel="Training")(teaching.teach)
for _name, _training in TRAINING_COMMANDS.items():
    application.command(
        _name,
        help=_training.__doc__,
        rich_help_panel="Training",
        add_help_option=False,
        context_settings={"allow_extra_args": True, "ignore_unknown_options": True},
    )(_hand_to_training)
