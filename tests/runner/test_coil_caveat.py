"""A model that ships weights which were trained on COIL says so beside its figures on COIL."""

from pathlib import Path

import pytest

from coilbench.datasets.coil.coil100 import Coil100
from coilbench.datasets.generated.demo import Demo
from coilbench.evaluation.partition import Partition
from coilbench.models.dino.model import HolisticDino
from coilbench.models.keypoints.model import Keypoints
from coilbench.runner.catalogue import Catalogue
from coilbench.runner.components import with_coil_caveat
from coilbench.runner.config import make_config
from coilbench.runner.overrides import Setting


@pytest.mark.parametrize("dataset", Catalogue().files("dataset"))
def test_only_holistic_dino_has_it_and_only_on_coil_objects(dataset):
    config, parts = make_config([Setting("dataset", dataset)], Catalogue()), Partition([])
    is_coil = dataset.startswith("coil") or dataset == "erlangen"
    assert ("COIL-100" in with_coil_caveat(parts, config, HolisticDino()).caveat) == is_coil
    assert with_coil_caveat(parts, config, Keypoints()) == parts


def test_a_table_and_its_run_state_it(cli, monkeypatch, tiny_network):
    monkeypatch.setattr(Coil100, "load", lambda _, data_dir, seed: Demo().load(data_dir, seed))
    Path("own/tables").mkdir(parents=True)
    Path("own/tables/seen.yaml").write_text(
        "title: T\ncells: [{row: a, column: b, run: [dataset=coil100, model=holistic_dino]}]"
    )
    small = "subsample.classes=1", "subsample.train=1", "subsample.test=1", "model.tokens=100"
    source = f"model.source={tiny_network}"
    cli.ok("reproduce", "--config-dir", "own", "seen", *small, source, "n_jobs=1", "output_dir=out")
    for path in Path("out/seen.md"), Path("out/seen.csv"), next(Path("out").rglob("report.html")):
        assert "trained on COIL-100" in path.read_text(), path
