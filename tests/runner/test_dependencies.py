"""Which edits make runs, cached features, tables and benchmarks stale."""

import shutil
import subprocess
import sys
from pathlib import Path

import bench
import pytest
import stale

from coilbench.runner import dependencies
from coilbench.runner.catalogue import Catalogue
from coilbench.runs import provenance
from coilbench.runs.provenance import PACKAGE

TABLE = "title: T\ncells: [{{row: a, column: b, run: [dataset=demo, model={}]}}]"


@pytest.fixture
def package(monkeypatch):
    """A copy of the package, which the digests of runs and features then read."""
    copy = shutil.copytree(PACKAGE, "coilbench", ignore=shutil.ignore_patterns("__pycache__"))
    monkeypatch.setattr(provenance, "PACKAGE", Path(copy).absolute())
    monkeypatch.setattr(provenance, "code_digest", provenance.code_digest.__wrapped__)
    return Path(copy)


def append(path, text="EDITED = 1\n"):
    path.parent.mkdir(exist_ok=True)
    with path.open("a") as file:
        file.write(text)


def test_any_folder_counts_for_runs_and_features_unless_it_is_excluded(package):
    def changes(name):
        before = provenance.run_code_digest(), provenance.features_code_digest()
        append(package / name)
        after = provenance.run_code_digest(), provenance.features_code_digest()
        return before[0] != after[0], before[1] != after[1]

    for name in ("backbones/dinov2.py", "new_folder/code.py", "new_folder/weights.bin"):
        assert changes(name) == (True, True), name
    assert changes("models/base.py") == (True, False)
    for name in ("cli/main.py", "features/__pycache__/base.pyc", "features/.base.py.swp"):
        assert changes(name) == (False, False), name


def test_an_edit_makes_only_the_tables_stale_that_run_its_code(package):
    shutil.copytree(PACKAGE.parent / "configs", "configs")
    program = (
        "from coilbench.runner.reproduce import Catalogue, Reproduction\n"
        "for name in 'holistic_mixtures', 'real_photos_harder':\n"
        "    print(Reproduction(name, [], Catalogue()).digest())"
    )

    def digests():
        return subprocess.check_output([sys.executable, "-c", program], text=True).split()

    first = digests()
    append(package / "backbones/dinov2.py")
    append(package / "evaluation/objectives.py", '\n# A comment\n"""and a docstring."""\n')
    second = digests()
    assert first[0] == second[0] and first[1] != second[1]
    append(package / "evaluation/objectives.py")
    assert not {*digests()} & {*second}


def test_a_table_is_stale_once_its_definition_changes(cli):
    Path("own/tables").mkdir(parents=True)
    for name in ("kept", "edited"):
        Path(f"own/tables/{name}.yaml").write_text(TABLE.format("nearest"))
    cli.ok("reproduce", "kept", "edited", "--config-dir", "own", "output_dir=out")
    assert stale.stale_tables(Path("out"), Catalogue(["own"])) == []
    Path("own/tables/edited.yaml").write_text(TABLE.format("svm"))
    assert stale.stale_tables(Path("out"), Catalogue(["own"])) == ["edited"]


def test_only_stale_benchmarks_are_rerun_and_listing_them_is_no_failure(monkeypatch, capsys):
    benchmarks = {name: bench.BENCHMARKS[name] for name in ("search", "whole_run")}
    Path("bench.md").write_text(
        f"| search | {benchmarks['search'].digest()} |\n| whole_run | 0 |\n"
    )
    monkeypatch.setattr(bench, "BENCHMARKS", benchmarks)
    monkeypatch.setattr(bench, "RESULTS", Path("bench.md"))
    monkeypatch.setattr(stale, "RESULTS", Path())
    started = []
    monkeypatch.setattr(
        stale.subprocess,
        "run",
        lambda command: started.append(command[2:]) or subprocess.CompletedProcess(command, 0),
    )
    assert stale.main([]) == 0 and not started
    assert "Stale benchmarks: whole_run\n" in capsys.readouterr().out
    assert stale.main(["--rerun"]) == 0 and started == [["whole_run"]]


@pytest.mark.parametrize("name", ["weights.bin", "trained/weights.bin"])
def test_a_data_file_beside_a_module_counts(package, monkeypatch, name):
    monkeypatch.setattr(dependencies, "PACKAGE", package.absolute())
    module = package.absolute() / "features/base.py"
    before = dependencies.dependency_digest([module], [])
    append(package / "features" / name)
    assert dependencies.dependency_digest([module], []) != before
