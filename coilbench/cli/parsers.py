"""The commands, with their options and help."""

import argparse
from pathlib import Path

COMMANDS = {
    "run": "train and test one model, or run a sweep with -m",
    "reproduce": "run the experiments of named tables, and write the tables",
    "predict": "apply a finished run's model to images or videos",
    "evaluate": "score a run's model, or any detector's answers, on labelled images",
    "update": "add or remove classes and examples, or calibrate a run's model",
    "export": "copy a run with its network, for a machine that is offline",
    "report": "compare runs in an HTML page, a table or plots",
    "data": "list, fetch, check or export datasets",
}
DATA_ACTIONS = ("list", "fetch", "check", "export")
_DATA = "class folders, a listing, annotations, or [A,B] of those"


def command_parser(command: str) -> argparse.ArgumentParser:
    """Build the argument parser of one of the `COMMANDS`."""
    parser = argparse.ArgumentParser(f"coilbench {command}", description=COMMANDS[command])
    add = parser.add_argument
    if command == "run":
        add("arguments", nargs="*", metavar="KEY=VALUE", help="config values, such as model=usgmrf")
        add("-m", "--multirun", action="store_true", help="sweep over values such as seed=0,1,2")
        add("--config", type=Path, metavar="FILE", help="start from a run's config.yaml")
        add("--show", action="store_true", help="print the full config, and run nothing")
    elif command == "reproduce":
        tables = (
            "tables (default: the published ones), and config values for all their runs; "
            "rows=A,B or columns=A,B computes only those"
        )
        add("arguments", nargs="*", metavar="NAME|KEY=VALUE", help=tables)
        add("-m", "--multirun", action="store_true", help="ignored, as seed=0,1,2 works without it")
    elif command == "predict":
        add("run", type=Path, metavar="RUN", help="a finished run's folder")
        paths = "images, videos, folders or CSV listings; - or none reads paths from standard input"
        add("paths", nargs="*", metavar="PATH", help=paths)
        add("-o", "--output", type=Path, metavar="FILE", help="write to FILE, not standard output")
        formats = "default: by FILE's suffix, or csv; counts has a row for each class in an image"
        add("--format", choices=("csv", "jsonl", "coco", "counts"), help=formats)
        add("--csv", type=Path, metavar="FILE", help="like --output, but CSV whatever the suffix")
        add("--draw", type=Path, metavar="DIR", help="save each image or video with its boxes")
        add("--masks", action="store_true", help="add each object's visible pixels")
        add("--track", action="store_true", help="follow the objects through a video")
        add("--key-frames", type=int, metavar="N", help="with --track, detect in every Nth frame")
        add("--every", type=int, metavar="N", help="use every Nth frame of a video")
        add("--top", type=int, default=1, metavar="K", help="list each object's K best classes")
    elif command == "evaluate":
        parser.usage = "%(prog)s (RUN | --predictions FILE) DATA [--output DIR] [options]"
        add("run", type=Path, nargs="?", metavar="RUN", help="a finished run's folder")
        add("data", metavar="DATA", help=f"labelled images: {_DATA}")
        answers = (
            "a detector's answers: COCO results, COCO with scores, or CSV as predict writes it"
        )
        add("--predictions", type=Path, metavar="FILE", help=answers)
        add("--name", help="what reports call that detector; default: the file's stem")
    elif command == "update":
        add("run", type=Path, metavar="RUN", help="a finished run's folder, which stays as it is")
        for name, metavar, text in (
            ("--add", "DATA", f"references, classes or annotated scenes: {_DATA}"),
            ("--remove", "CLASS", "a class to forget"),
            ("--negatives", "PATH", "a photo, or a folder of them, of objects never to report"),
            ("--calibrate", "DATA", "labelled images to fit confidences and thresholds to"),
        ):
            add(name, action="append", default=[], metavar=metavar, help=f"{text}; repeatable")
        add("--precision", type=float, metavar="P", help="the precision to calibrate for, as 0.9")
    elif command == "export":
        add("run", type=Path, metavar="RUN", help="a finished run's folder")
    elif command == "report":
        add("folders", nargs="+", type=Path, metavar="DIR", help="folders to search for runs")
        kinds = "a page (.html), data (.json), a table (.tex, .md, .csv), a plot (.pdf, .svg, .png)"
        add("-o", "--output", type=Path, metavar="FILE", help=kinds)
        metrics = "numbers in result.json, by dotted key; default: the error, or AP50 for detectors"
        for name, metavar, text in (
            ("--rows", "KEY", "config key for the table's rows, such as model"),
            ("--columns", "KEY", "config key for its columns, such as dataset.train_views"),
            ("--metric", "A,B", metrics),
            ("--where", "KEY=VALUE", "use only the runs with this config value"),
            ("--over", "KEY", "average over this config key as well as the seed"),
        ):
            add(name, action="append", default=[], metavar=metavar, help=text)
        add("--best", choices=("column", "row", "none"), help="set the best of each in bold")
        add("--digits", type=int, choices=range(10), default=2, metavar="N", help="decimals (2)")
        add("--plots", type=Path, metavar="DIR", help="save every plot in DIR, as PDF and SVG")
    else:
        add("action", choices=DATA_ACTIONS)
        add("arguments", nargs="*", metavar="NAME|KEY=VALUE", help="datasets, and config values")
    _add_shared_options(parser, command)
    return parser


def _add_shared_options(parser: argparse.ArgumentParser, command: str) -> None:
    add = parser.add_argument
    if command in ("evaluate", "update", "export"):
        folder = "the new run's folder; default: a new one under outputs/"
        add("-o", "--output", type=Path, metavar="DIR", help=folder)
    if command in ("predict", "evaluate"):
        for name, metavar, text in (
            ("--min-confidence", "[CLASS=]P", "threshold of all classes, or of one; 0 lists all"),
            ("--classes", "A,B", "report only these classes; the others still compete"),
        ):
            add(name, action="append", default=[], metavar=metavar, help=text)
        add("--min-objects", type=int, metavar="N", help="report at least N; 1 forces a choice")
        add("--max-objects", type=int, metavar="N", help="report only the N most confident objects")
    if command in ("predict", "evaluate", "update", "export"):
        setting = "a setting that needs no training, such as model.tokens=4000"
        add("--set", action="append", default=[], metavar="KEY=VALUE", help=setting)
    if command in ("predict", "evaluate", "update"):
        add("--bits", type=int, choices=range(9, 17), metavar="N", help="bits used in 16-bit files")
        add("--n-jobs", type=int, metavar="N", help="number of threads; default: all the cores")
    if command != "report":
        own = "a folder with your own datasets, cues or models"
        add("-cd", "--config-dir", action="append", default=[], type=Path, metavar="DIR", help=own)
