"""The entry point: arguments in, an exit status out."""

import atexit
import gc
import io
import logging
import sys
from collections.abc import Sequence
from importlib import import_module

from coilbench.checks.errors import UserError, unknown_name
from coilbench.cli.parsers import COMMANDS, command_parser

_EXAMPLES = """examples:
  coilbench run dataset=demo model=usgmrf
  coilbench run -m dataset=demo model=nearest,sgmrf features=color,shape
  coilbench run dataset=folder dataset.train=photos output_dir=parts
  coilbench predict parts new-photos/ --draw marked/
  coilbench reproduce usgmrf_table1
"""


def _usage() -> str:
    commands = "\n".join(f"  {name:<11}{text}" for name, text in COMMANDS.items())
    return (
        "usage: coilbench COMMAND [ARGUMENTS]\n\n"
        "An experiment runner for appearance-based object recognition.\n\n"
        f"commands (each has --help):\n{commands}\n\n{_EXAMPLES}"
    )


def _settle_process() -> None:
    """Spare the work that Python and glibc would otherwise do again and again."""
    gc.set_threshold(2000, 10, 200)  # the libraries make a million objects that last
    atexit.register(gc.freeze)
    bytes(30_000_000)  # until one large block is freed, each array gets fresh pages


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command. A user's mistake is a few lines on standard error, and status 2."""
    if argv is None:
        _settle_process()
    words = list(sys.argv[1:] if argv is None else argv)
    if isinstance(sys.stdout, io.TextIOWrapper):  # on Windows, a redirected one is not UTF-8
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    if words[:1] in (["-m"], ["--multirun"]):
        words = [*words[1:], words[0]]
    if not words or words[0] in ("-h", "--help"):
        print(_usage(), end="")
        return 0
    if words[0] == "--version":
        print("coilbench", import_module("importlib.metadata").version("coilbench"))
        return 0
    if words[0] == "--complete":
        return import_module("coilbench.cli.complete").complete()
    log, handler = logging.getLogger("coilbench"), logging.StreamHandler()
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    try:
        if words[0] not in COMMANDS:
            raise unknown_name("command", words[0], COMMANDS)
        options = command_parser(words[0]).parse_intermixed_args(words[1:])
        return import_module(f"coilbench.cli.{words[0]}").command(options)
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
