"""`coilbench.run`, and scikit-learn's composite estimators as models."""

import json
from pathlib import Path

import numpy as np
import pytest
from scipy.stats import loguniform
from sklearn.calibration import CalibratedClassifierCV
from sklearn.decomposition import PCA
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_selection import SelectKBest, chi2
from sklearn.model_selection import GridSearchCV, GroupKFold, RandomizedSearchCV, StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, MinMaxScaler
from sklearn.svm import SVC

import coilbench
from coilbench.checks.errors import UserError
from coilbench.models.baselines.kernel_density import KernelDensity
from coilbench.models.usgmrf.sgmrf import SGMRF
from coilbench.runs.folder import MODEL_FILES, digests

FOLDERS = {"dataset": "folder", "dataset.train": Path("train"), "dataset.test": "test"}
SEARCH = """
_target_: sklearn.model_selection.GridSearchCV
estimator:
  _target_: sklearn.pipeline.Pipeline
  steps:
    - [scale, {_target_: sklearn.preprocessing.StandardScaler}]
    - [svc, {_target_: sklearn.svm.SVC, gamma: scale}]
param_grid: {svc__C: [0.001, 10]}
cv: {_target_: sklearn.model_selection.StratifiedKFold, n_splits: 2}
"""
MADE = """
_target_: sklearn.pipeline.make_pipeline
_convert_: all
_args_: [{_target_: parts.Root}, {_target_: sklearn.linear_model.LogisticRegression}]
"""
PARTS = """
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC

class Root(TransformerMixin, BaseEstimator):
    def fit(self, X, y): return self
    def transform(self, X): return X ** 0.5

def make(): return make_pipeline(Root(), SVC())
"""


@pytest.fixture(autouse=True)
def folders(class_folders):
    class_folders("train")
    class_folders("test", (1, 20))


def assert_predicts_as_it_ran(cli, folder, *options):
    recorded = (Path(folder) / "predictions.csv").read_text().splitlines()[1:]
    again = cli.ok("predict", *options, folder, "test").out.splitlines()[1:]
    assert [line.split(",")[1:] for line in again] == [line.split(",")[2:] for line in recorded]


def test_run_does_what_the_command_does(cli):
    typed = cli.run("dataset=demo", "model=sgmrf", "model.a_grid=[0.5,1]", "subsample.classes=4")
    run = coilbench.run(
        {"model.a_grid": (np.float64(0.5), 1)},
        model="sgmrf",
        dataset="demo",
        subsample={"classes": 4},
        output_dir=Path("a=b, (é)"),
    )
    assert (run.fingerprint, run.error_percent) == (
        typed.result["fingerprint"],
        typed.result["error_percent"],
    )
    assert run.ap50 is None and "error_percent" in repr(run) and run.folder.name == "a=b, (é)"
    assert coilbench.load(run).predict("test/red_tower/1.png", top=2)[0].rivals
    with pytest.raises(UserError, match="Did you mean 'seed'"):
        coilbench.run(sed=1)


@pytest.mark.parametrize(
    "model",
    [
        make_pipeline(FunctionTransformer(np.sqrt), SelectKBest(chi2), MinMaxScaler((1, 2)), SVC()),
        make_pipeline(PCA(3), RandomForestClassifier(5), memory="cache"),
        GridSearchCV(SGMRF(b=2), {"a": [0.5, 1]}, cv=StratifiedKFold(2)),
        RandomizedSearchCV(SVC(), {"C": loguniform(1, 9)}, n_iter=2, cv=2),
        GridSearchCV(make_pipeline(SVC()), {"svc": [RandomForestClassifier(3)]}, cv=GroupKFold(2)),
        CalibratedClassifierCV(SVC(), cv=StratifiedKFold(2, shuffle=True)),
        KernelDensity(),
    ],
    ids=lambda model: type(model).__name__,
)
def test_an_estimator_object_is_a_model_and_is_stored(cli, model):
    features = {} if isinstance(model, KernelDensity) else {"features": "color"}
    run = coilbench.run(FOLDERS, model=model, **features)
    assert run.n_test == 6 and not Path("cache").exists()
    assert_predicts_as_it_ran(cli, run.folder)


@pytest.mark.parametrize(
    "text", [SEARCH, MADE, "_target_: parts.make"], ids=["search", "made", "own"]
)
def test_an_estimator_in_a_config_file_is_a_model_and_is_stored(cli, text):
    Path("own/model").mkdir(parents=True)
    Path("own/model/mine.yaml").write_text(text)
    Path("own/parts.py").write_text(PARTS)
    own, settings = ("--config-dir", "own"), [f"{key}={value}" for key, value in FOLDERS.items()]
    nested = ["model.estimator.steps.1.1.gamma=auto"] * (text == SEARCH)
    run = cli.run(*own, *settings, "model=mine", "features=color", *nested)
    assert run.result["errors"] == 0
    assert_predicts_as_it_ran(cli, run.folder, *own)
    again = cli.run(*own, "--config", run.folder / "config.yaml")
    assert again.result["fingerprint"] == run.result["fingerprint"]
    if text == SEARCH:
        assert run.result["parameters"].keys() == {"svc__C"}
    else:
        assert "parts.Root" in cli.refused("predict", run.folder, "test")


def test_what_cannot_be_stored_is_refused_before_the_data_is_read():
    model = make_pipeline(FunctionTransformer(lambda X: X), SVC())
    search = GridSearchCV(make_pipeline(PCA(), SVC()), {"pca": [model[0]]})
    for each in (model, search):
        with pytest.raises(UserError, match="cannot be stored without pickle"):
            coilbench.run(model=each, dataset="folder")


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("numpy.sqrt", "os.system"),
        ("numpy.sqrt", "numpy.load"),
        ("sklearn.svm.SVC", "trap.Trap"),
        ("sklearn.svm.SVC", "sklearn.datasets.fetch_openml"),
    ],
)
def test_a_run_can_neither_import_nor_call_what_it_likes(cli, monkeypatch, old, new):
    Path("trap.py").write_text("open('sprung', 'w')")
    monkeypatch.syspath_prepend(".")
    run = coilbench.run(
        FOLDERS, features="color", model=make_pipeline(FunctionTransformer(np.sqrt), SVC())
    )
    path = run.folder / "model.json"
    path.write_text(path.read_text().replace(old, new))
    result = run.result | {"files": digests(run.folder, MODEL_FILES)}
    (run.folder / "result.json").write_text(json.dumps(result))
    assert new in cli.refused("predict", run.folder, "test")
    assert not Path("sprung").exists()
