"""The entry point: arguments in, an exit status out."""

import argparse
import io
import logging
import sys
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path

from coilbench.errors import UserError, unknown

COMMANDS = {
    "run": "run one experiment, or a sweep with -m",
    "reproduce": "run the experiments of tables, and write the tables",
    "predict": "apply a finished run's model to images",
    "report": "write one page that compares runs",
    "data": "list, fetch, check or export datasets",
}
_EXAMPLES = """examples:
  coilbench run dataset=demo model=usgmrf
  coilbench run -m dataset=demo model=nearest,sgmrf features=color,shape
  coilbench run dataset=folder dataset.train=photos output_dir=parts
  coilbench predict parts new-photos/ --draw marked/
  coilbench reproduce usgmrf_table1
"""


def command_parser(command: str) -> argparse.ArgumentParser:
    """The parser of one command's arguments."""
    parser = argparse.ArgumentParser(f"coilbench {command}", description=COMMANDS[command])
    add = parser.add_argument
    if command == "run":
        add("arguments", nargs="*", metavar="KEY=VALUE", help="such as model=usgmrf or seed=1")
        add("-m", "--multirun", action="store_true", help="sweep over values such as seed=0,1,2")
        add("--config", type=Path, metavar="FILE", help="start from a run's config.yaml")
        add("--show", action="store_true", help="print the config with all its keys, and stop")
    elif command == "reproduce":
        add("arguments", nargs="*", metavar="NAME|KEY=VALUE", help="default: the published tables")
        add("-m", "--multirun", action="store_true", help="not needed: seed=0,1,2 works without")
    elif command == "predict":
        add("run", type=Path, metavar="RUN", help="a finished run's folder")
        add("paths", nargs="+", metavar="PATH", help="images, or folders to search")
        add("--csv", type=Path, metavar="FILE", help="write here instead of standard output")
        add("--draw", type=Path, metavar="DIR", help="write each image with its labels and boxes")
        add("--min-objects", type=int, default=0, metavar="N", help="1 forces a choice")
        add("--max-objects", type=int, metavar="N", help="report only the surest N")
        add("--bits", type=int, choices=range(9, 17), metavar="N", help="in use in 16-bit files")
        add("--n-jobs", type=int, metavar="N", help="threads; default: all the cores")
    elif command == "report":
        add("folders", nargs="+", type=Path, metavar="DIR", help="folders with runs under them")
        add("-o", "--output", type=Path, metavar="FILE", help="default: DIR/comparison.html")
    else:
        add("action", choices=("list", "fetch", "check", "export"))
        add("arguments", nargs="*", metavar="NAME|KEY=VALUE", help="datasets, and their settings")
    if command != "report":
        add(
            "-cd",
            "--config-dir",
            action="append",
            default=[],
            type=Path,
            metavar="DIR",
            help="a folder with your own datasets, cues or models",
        )
    return parser


def _usage() -> str:
    commands = "\n".join(f"  {name:<11}{text}" for name, text in COMMANDS.items())
    return (
        "usage: coilbench COMMAND [ARGUMENTS]\n\n"
        "An experiment runner for appearance-based object recognition.\n\n"
        f"commands (each has --help):\n{commands}\n\n{_EXAMPLES}"
    )


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command. A user's mistake is a few lines on standard error, and status 2."""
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
            raise unknown("command", words[0], COMMANDS)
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
