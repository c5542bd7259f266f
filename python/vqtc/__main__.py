"""`python -m vqtc census` and `python -m vqtc info`."""

from __future__ import annotations

import argparse

from . import _census_command, _info_command
from .errors import Error

_COMMANDS = {"census": _census_command, "info": _info_command}


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m vqtc")
    commands = parser.add_subparsers(required=True, dest="command")
    for name, command in _COMMANDS.items():
        command.add_arguments(
            commands.add_parser(
                name, help=command.SUMMARY, formatter_class=argparse.RawDescriptionHelpFormatter
            )
        )
    options = parser.parse_args(arguments)
    try:
        if answer := _COMMANDS[options.command].run(options):
            print(answer)
    except Error as error:
        parser.exit(2, f"{parser.prog} {options.command}: error: {error}\n")


if __name__ == "__main__":
    main()
