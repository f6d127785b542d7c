"""The commands, with their options and help."""

import argparse
from pathlib import Path

COMMANDS = {
    "run": "train and test one model, or run a sweep with -m",
    "reproduce": "run the experiments of named tables, and write the tables",
    "predict": "apply a finished run's model to images or videos",
    "report": "compare runs in an HTML page, a table or plots",
    "data": "list, fetch, check or export datasets",
}
DATA_ACTIONS = ("list", "fetch", "check", "export")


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
        add("--format", choices=("csv", "jsonl", "coco"), help="default: by FILE's suffix, or csv")
        add("--csv", type=Path, metavar="FILE", help="like --output, but CSV whatever the suffix")
        add("--draw", type=Path, metavar="DIR", help="save each image or video with its boxes")
        add("--every", type=int, metavar="N", help="use every Nth frame of a video")
        add("--min-confidence", type=float, metavar="P", help="threshold; 0 lists every candidate")
        add("--top", type=int, default=1, metavar="K", help="list each object's K best classes")
        add("--min-objects", type=int, metavar="N", help="report at least N; 1 forces a choice")
        add("--max-objects", type=int, metavar="N", help="report only the N most confident objects")
        add("--bits", type=int, choices=range(9, 17), metavar="N", help="bits used in 16-bit files")
        add("--n-jobs", type=int, metavar="N", help="number of threads; default: all the cores")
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
    if command != "report":
        own = "a folder with your own datasets, cues or models"
        add("-cd", "--config-dir", action="append", default=[], type=Path, metavar="DIR", help=own)
    return parser
