"""The commands and their options."""

import argparse
from pathlib import Path

COMMANDS = {
    "run": "run one experiment, or a sweep with -m",
    "reproduce": "run the experiments of tables, and write the tables",
    "predict": "apply a finished run's model to images or videos",
    "report": "compare runs in a page, a table or plots",
    "data": "list, fetch, check or export datasets",
}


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
        given = "images, videos, folders or CSV listings; - or none reads paths from standard input"
        add("paths", nargs="*", metavar="PATH", help=given)
        add("-o", "--output", type=Path, metavar="FILE", help="default: standard output")
        add("--format", choices=("csv", "jsonl", "coco"), help="default: by FILE's suffix, or csv")
        add("--csv", type=Path, metavar="FILE", help="as --output, but CSV whatever its suffix")
        add("--draw", type=Path, metavar="DIR", help="write each image or video with its boxes")
        add("--every", type=int, metavar="N", help="take every Nth frame of a video")
        add("--min-confidence", type=float, metavar="P", help="0 lists every candidate")
        add("--top", type=int, default=1, metavar="K", help="the K best classes of each object")
        add("--min-objects", type=int, metavar="N", help="1 forces a choice")
        add("--max-objects", type=int, metavar="N", help="report only the surest N")
        add("--bits", type=int, choices=range(9, 17), metavar="N", help="in use in 16-bit files")
        add("--n-jobs", type=int, metavar="N", help="threads; default: all the cores")
    elif command == "report":
        add("folders", nargs="+", type=Path, metavar="DIR", help="folders with runs under them")
        kinds = "a page (.html), data (.json), a table (.tex, .md, .csv), a plot (.pdf, .svg, .png)"
        add("-o", "--output", type=Path, metavar="FILE", help=kinds)
        for axis, example in (("rows", "model"), ("columns", "dataset.train_views")):
            add(f"--{axis}", action="append", default=[], metavar="KEY", help=f"such as {example}")
        metrics = "numbers of result.json; default: the error, or AP50"
        add("--metric", action="append", default=[], metavar="A,B", help=metrics)
        add("--where", action="append", default=[], metavar="KEY=VALUE", help="take only such runs")
        add("--over", action="append", default=[], metavar="KEY", help="average over this key too")
        add("--best", choices=("column", "row", "none"), help="in which the best is bold")
        add("--digits", type=int, choices=range(10), default=2, metavar="N", help="default: 2")
        add("--plots", type=Path, metavar="DIR", help="write every plot there, as PDF and SVG")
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
