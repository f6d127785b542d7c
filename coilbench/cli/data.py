"""`coilbench data`: listing, fetching, checking and exporting datasets."""

from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from coilbench.checks.errors import UserError
from coilbench.compute.parallel import thread_map
from coilbench.datasets.coil.collections import Collection
from coilbench.datasets.images import ImageFile
from coilbench.datasets.own.export import export
from coilbench.io.files import user_folder
from coilbench.reports.markup import markdown_table
from coilbench.runner import overrides
from coilbench.runner.catalogue import Catalogue
from coilbench.runner.components import build_dataset, load_parts
from coilbench.runner.config import Config, make_config

_CHECK_SIDE = 8  # pixels. `check` only needs each image to decode, so it asks for a tiny one.


def command(options: Namespace) -> int:
    """Apply `options.action` to the named datasets, or to all if none is named."""
    catalogue = Catalogue(options.config_dir)
    names = [word for word in options.arguments if "=" not in word]
    settings = overrides.single([word for word in options.arguments if "=" in word], catalogue)
    names += [setting.value for setting in settings if setting.key == "dataset"]
    if options.action == "export" and len(names) != 1:
        raise UserError("Name one dataset, as in `coilbench data export demo output_dir=DIR`.")
    configs = {
        name: make_config([*settings, overrides.Setting("dataset", name)], catalogue)
        for name in names or catalogue.files("dataset")
    }
    config = next(iter(configs.values()))  # all have the same folders, seed and n_jobs
    if options.action == "export":
        _export(names[0], config)
        return 0
    datasets = {name: build_dataset(each)[0] for name, each in configs.items()}
    data_dir = user_folder("data", config["data_dir"])
    if options.action == "list":
        rows = [(name, _requirements(dataset, data_dir)) for name, dataset in datasets.items()]
        table = markdown_table(pd.DataFrame(rows, columns=["Dataset", "Needs"]))
        print(f"Data folder: {data_dir}\n\n{table}")
        return 0
    problems = []
    for collection in dict.fromkeys(c for each in datasets.values() for c in _collections(each)):
        if options.action == "fetch":
            collection.fetch(data_dir)
        try:
            files = collection.files(data_dir)
            if options.action == "check":
                _decode_all([ImageFile(path) for path in files], config["n_jobs"])
            print(f"{data_dir / collection.folder}: {len(files)} images, complete")
        except UserError as error:
            problems.append(str(error))
    for name in (name for name in names if not _collections(datasets[name])):
        if options.action == "check":
            data = datasets[name].load(data_dir, config["seed"])
            _decode_all([sample.image for sample in data.train + data.test], config["n_jobs"])
            print(f"{name}: {len(data.train) + len(data.test)} images, all readable")
        else:
            print(f"{name} needs no download")
    if problems:
        raise UserError("\n".join(problems))
    return 0


def _collections(dataset: object) -> Sequence[Collection]:
    """The public image collections that a dataset downloads."""
    return getattr(dataset, "needs", ())


def _requirements(dataset: object, data_dir: Path) -> str:
    """Describe the files that a dataset needs, and whether they are present."""
    if collections := _collections(dataset):
        return ", ".join(f"{each.folder} ({_state(each, data_dir)})" for each in collections)
    if folder := getattr(dataset, "own_copy", None):
        state = "present" if (data_dir / folder).is_dir() else "missing"
        return f"your own copy in {folder} ({state})"
    return "no download"


def _state(collection: Collection, data_dir: Path) -> str:
    try:
        collection.files(data_dir)
    except UserError:
        return "incomplete" if (data_dir / collection.folder).exists() else "not fetched"
    return "present"


def _decode_all(images: Sequence[Any], n_jobs: int | None) -> None:
    """Raise a `UserError` for the first image that cannot be decoded."""
    thread_map(lambda image: image.read(_CHECK_SIDE), images, n_jobs, "Checking")


def _export(name: str, config: Config) -> None:
    if config["dataset"].get("folds"):
        raise UserError("An export has one training and one test set. Leave out dataset.folds.")
    folder = Path(config["output_dir"] or f"outputs/{name}")
    print(*export(*load_parts(config).folds[0], folder, config["n_jobs"]), sep="\n")
