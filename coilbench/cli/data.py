"""`coilbench data`."""

from argparse import Namespace
from pathlib import Path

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


def command(options: Namespace) -> int:
    catalogue = Catalogue(options.config_dir)
    names = [word for word in options.arguments if "=" not in word]
    settings = overrides.single([word for word in options.arguments if "=" in word], catalogue)
    names += [setting.value for setting in settings if setting.key == "dataset"]
    if options.action == "export":
        return _export(names, settings, catalogue)
    configs = {
        name: make_config([*settings, overrides.Setting("dataset", name)], catalogue)
        for name in names or catalogue.files("dataset")
    }
    needs = {name: getattr(build_dataset(c)[0], "needs", ()) for name, c in configs.items()}
    config = next(iter(configs.values()))
    data_dir = user_folder("data", config["data_dir"])
    if options.action == "list":
        rows = [
            [
                name,
                ", ".join(f"{c.folder} ({_state(c, data_dir)})" for c in needed)
                or _own_copy(configs[name], data_dir),
            ]
            for name, needed in needs.items()
        ]
        table = markdown_table(pd.DataFrame(rows, columns=["Dataset", "Needs"]))
        print(f"Data folder: {data_dir}\n\n{table}")
        return 0
    problems = []
    for collection in dict.fromkeys(c for needed in needs.values() for c in needed):
        if options.action == "fetch":
            collection.fetch(data_dir)
        try:
            count = (
                _check(collection, config)
                if options.action == "check"
                else len(collection.files(data_dir))
            )
            print(f"{data_dir / collection.folder}: {count} images, complete")
        except UserError as error:
            problems.append(str(error))
    for name in names:
        if not needs[name] and options.action == "check":
            data = build_dataset(configs[name])[0].load(data_dir, config["seed"])
            thread_map(
                lambda s: s.image.read(8), data.train + data.test, config["n_jobs"], "Checking"
            )
            print(f"{name}: {len(data.train) + len(data.test)} images, all readable")
        elif not needs[name]:
            print(f"{name} needs no download")
    if problems:
        raise UserError("\n".join(problems))
    return 0


def _own_copy(config: Config, data_dir: Path) -> str:
    """What a dataset needs that is not downloaded."""
    folder = getattr(build_dataset(config)[0], "own_copy", None)
    if folder is None:
        return "no download"
    return f"your own copy in {folder} ({'present' if (data_dir / folder).is_dir() else 'missing'})"


def _state(collection: Collection, data_dir: Path) -> str:
    try:
        collection.files(data_dir)
    except UserError:
        return "incomplete" if (data_dir / collection.folder).exists() else "not fetched"
    return "present"


def _check(collection: Collection, config: Config) -> int:
    """Decode every image of a collection, and count them."""
    files = collection.files(user_folder("data", config["data_dir"]))
    return len(thread_map(lambda f: ImageFile(f).read(8), files, config["n_jobs"], "Checking"))


def _export(names: list[str], settings: list[overrides.Setting], catalogue: Catalogue) -> int:
    if len(names) != 1:
        raise UserError(
            "Name one dataset, as in `coilbench data export coil_rwth2 output_dir=DIR`."
        )
    config = make_config([*settings, overrides.Setting("dataset", names[0])], catalogue)
    folder = Path(config["output_dir"] or f"outputs/{names[0]}")
    if config["dataset"].get("folds"):
        raise UserError("An export has one training and one test set. Leave out dataset.folds.")
    print(*export(*load_parts(config).folds[0], folder, config["n_jobs"]), sep="\n")
    return 0
