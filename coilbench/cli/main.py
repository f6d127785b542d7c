"""The entry point, which runs one command and turns its errors into an exit status."""

import atexit
import gc
import io
import logging
import sys
from collections.abc import Sequence
from importlib import import_module

from coilbench.checks.errors import UserError, unknown_name
from coilbench.cli.parsers import COMMANDS, command_parser

_USAGE = """usage: coilbench COMMAND [ARGUMENTS]

An experiment runner for appearance-based object recognition.

commands (each has --help):
{commands}

examples:
  coilbench run dataset=demo model=usgmrf
  coilbench run -m dataset=demo model=nearest,sgmrf features=color,shape
  coilbench run dataset=folder dataset.train=photos output_dir=parts
  coilbench predict parts new-photos/ --draw marked/
  coilbench evaluate parts labelled/ --output scored
  coilbench update parts --add more-photos/ --output parts2
  coilbench reproduce usgmrf_table1
"""


def _tune_memory_management() -> None:
    """Cut the time that the process spends in Python's garbage collector and glibc's malloc."""
    # Importing the libraries creates about a million long-lived objects. Scan them less often,
    # and not at all at exit.
    gc.set_threshold(2000, 10, 200)
    atexit.register(gc.freeze)
    # glibc maps fresh pages for every large array, until it has seen a still larger block freed.
    bytes(30_000_000)


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command in `argv`, which defaults to the process's arguments.

    Returns the exit status: 0 for success, 1 if some inputs or jobs failed, 2 for a user's mistake
    and 130 after Ctrl-C. A mistake prints a few lines on standard error, with no traceback.
    """
    if argv is None:
        _tune_memory_management()
    arguments = list(sys.argv[1:] if argv is None else argv)
    if isinstance(sys.stdout, io.TextIOWrapper):  # redirected output on Windows is not UTF-8
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    if arguments[:1] in (["-m"], ["--multirun"]):  # -m may also come before the command
        arguments = [*arguments[1:], arguments[0]]
    if not arguments or arguments[0] in ("-h", "--help"):
        commands = "\n".join(f"  {name:<11}{text}" for name, text in COMMANDS.items())
        print(_USAGE.format(commands=commands), end="")
        return 0
    if arguments[0] == "--version":
        print("coilbench", import_module("importlib.metadata").version("coilbench"))
        return 0
    if arguments[0] == "--complete":
        return import_module("coilbench.cli.complete").complete()
    log, handler = logging.getLogger("coilbench"), logging.StreamHandler()
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    try:
        if arguments[0] not in COMMANDS:
            raise unknown_name("command", arguments[0], COMMANDS)
        options = command_parser(arguments[0]).parse_intermixed_args(arguments[1:])
        return import_module(f"coilbench.cli.{arguments[0]}").command(options)
    except BrokenPipeError:
        return 1
    except (UserError, OSError) as error:
        log.error("coilbench: %s", error)
        return 2
    except KeyboardInterrupt:
        log.error("coilbench: interrupted")
        return 130
    finally:
        log.removeHandler(handler)
