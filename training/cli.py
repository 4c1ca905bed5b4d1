"""The command line of `commands.py`: on Typer like the rest, or on argparse where a training machine has no Typer."""

import argparse
import inspect
import sys
from collections.abc import Callable
from importlib.util import find_spec
from typing import Annotated, Any, get_args

from ..core.errors import MedPointsError
from .commands import COMMANDS, Command, Parameter

_EXTRA = ("accelerate", "matplotlib", "pyarrow")


def main(arguments: list[str] | None = None) -> int:
    """The exit code: 2 for a command that is mistyped, and 1 for one that fails."""
    try:
        (_with_typer if find_spec("typer") else _with_argparse)(arguments)
    except SystemExit as end:
        return int(end.code or 0)
    return 0


def _run(command: Command, values: dict[str, Any]) -> int:
    try:
        return command.run(**{name: value for name, value in values.items() if value is not None}) or 0
    except (MedPointsError, OSError) as error:
        print(error, file=sys.stderr)
    except ModuleNotFoundError as error:
        if error.name not in _EXTRA:
            raise
        print(f"This needs {error.name}. In MedPoints' folder, run: pip install '.[training]'", file=sys.stderr)
    except KeyboardInterrupt:
        print("Stopped. A training run goes on from its last checkpoint if you repeat the command.", file=sys.stderr)
    return 1


def _with_typer(arguments: list[str] | None) -> None:
    import typer

    def declared(parameter: Parameter) -> inspect.Parameter:
        name, kind, text, flags, required = parameter
        # Not checked for being readable here, since the commands say more about that, and exit with 1.
        options: dict[str, Any] = {"help": text, "readable": False, "show_default": False}
        flags = ("/".join(flags),) if kind is bool else flags
        annotation = Annotated[kind, typer.Option(*flags, **options) if flags else typer.Argument(**options)]
        default = inspect.Parameter.empty if required else None
        return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=annotation)

    def callback(command: Command) -> Callable[..., None]:
        function: Any = lambda **values: sys.exit(_run(command, values))  # noqa: E731 - Typer reads what is set below
        function.__signature__ = inspect.Signature([declared(parameter) for parameter in command.parameters])
        return function

    settings = {"help_option_names": ["-h", "--help"]}
    application = typer.Typer(add_completion=False, pretty_exceptions_enable=False, context_settings=settings)
    for name, command in COMMANDS.items():
        application.command(name, help=command.help)(callback(command))
    typer.main.get_command(application).main(arguments, prog_name="medpoints")


def _with_argparse(arguments: list[str] | None) -> None:
    parser = argparse.ArgumentParser(prog="medpoints")
    subparsers = parser.add_subparsers(dest="command", required=True)
    for title, command in COMMANDS.items():
        subparser = subparsers.add_parser(title, help=command.help, description=command.help, allow_abbrev=False)
        for name, kind, text, flags, required in command.parameters:
            choices = get_args(kind) or None
            options: dict[str, Any] = {"type": type(choices[0]) if choices else kind, "choices": choices, "help": text}
            if kind is bool:
                for flag, value in zip(flags, (True, False), strict=False):
                    subparser.add_argument(flag, dest=name, action="store_const", const=value, help=text * value)
            elif flags:
                subparser.add_argument(*flags, dest=name, required=required, **options)
            else:
                subparser.add_argument(name, **options)
    values = vars(parser.parse_args(arguments))
    sys.exit(_run(COMMANDS[values.pop("command")], values))
