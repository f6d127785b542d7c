"""`coilbench report` with rows and columns."""

import csv
import json
import shutil
import statistics
from pathlib import Path

import numpy as np
import pytest

import coilbench
from coilbench.reports.compare.pivot import Pivot
from coilbench.reports.compare.plots import pivot_plot
from coilbench.runs.run import Run, find_runs

AXES = "--rows", "model", "--columns", "dataset.train_views"


@pytest.fixture(scope="module")
def sweep(tmp_path_factory):
    """A sweep's folder, and its runs by (model, views, seed)."""
    folder = tmp_path_factory.mktemp("sweep")
    runs = {
        (model, views, seed): coilbench.run(
            {"dataset.train_views": views},
            dataset="demo",
            model=model,
            seed=seed,
            output_dir=folder / f"{model}-{views}-{seed}",
        )
        for model in ("sgmrf", "nearest")
        for views in (2, 12)
        for seed in (0, 1)
    }
    return folder, runs


def errors(runs, *cell):
    return [run.error_percent for key, run in runs.items() if key[:2] == cell]


def table(markdown):
    lines = [line for line in markdown.splitlines() if line.startswith("| ")]
    return [[cell.strip() for cell in line.split("|")[1:-1]] for line in lines]


def test_cells_are_means_and_deviations_with_the_best_in_bold(cli, sweep):
    folder, runs = sweep
    for name in ("t.tex", "t.md", "t.csv") * 2:  # a report replaces an earlier one
        cli.ok("report", folder, *AXES, "--output", name)
    header, *rows = table(Path("t.md").read_text())
    numbers = {row["model"]: row for row in csv.DictReader(Path("t.csv").read_text().splitlines())}
    assert header == ["model", "2", "12"]
    for model, *cells in rows:
        for views, cell in zip((2, 12), cells, strict=True):
            mean, std = (
                f(errors(runs, model, views)) for f in (statistics.fmean, statistics.stdev)
            )
            best = mean <= min(statistics.fmean(errors(runs, m, views)) for m in numbers)
            assert cell == f"{'**' * best}{mean:.2f} ± {std:.2f}{'**' * best}"
            assert (rf"\textbf{{{mean:.2f} $\pm$ {std:.2f}}}" in Path("t.tex").read_text()) == best
            stored = [float(numbers[model][f"{views}{part}"]) for part in ("", " std", " n")]
            assert stored == pytest.approx([mean, std, 2], abs=1e-5)
    assert r"\toprule" in Path("t.tex").read_text()
    assert all("rendered demo images" in path.read_text() for path in Path().glob("t.*"))


def test_the_best_follows_the_metric_and_the_axis_of_the_models(cli, sweep):
    def bold(*arguments):
        rows = table(cli.ok("report", sweep[0], *arguments).out)[1:]
        return np.array([[cell.startswith("**") for cell in row[1:]] for row in rows])

    assert bold(*AXES).any() and not bold(*AXES).all()
    assert (bold(*AXES, "--metric", "score") == bold(*AXES)).all()
    assert (bold("--rows", "dataset.train_views", "--columns", "model.name") == bold(*AXES).T).all()
    assert bold(*AXES, "--best", "row").tolist() == [[False, True]] * 2
    assert not bold(*AXES, "--metric", "n_train").any()
    assert "seconds.fit" in cli.refused("report", sweep[0], *AXES, "--metric", "ap50")


def test_runs_that_differ_off_the_axes_are_averaged_only_on_request(cli, sweep):
    folder, runs = sweep
    assert "dataset.train_views (2, 12)" in cli.refused("report", folder, "--rows", "model")
    assert "model (nearest, sgmrf)" in cli.refused("report", folder, "--rows", AXES[3])
    assert "Did you mean 'dataset.train_views'" in cli.refused(
        "report", folder, "--rows", "train_views"
    )
    picked = cli.ok("report", folder, "--rows", "model", "--where", "dataset.train_views=2.0").out
    assert f"{statistics.fmean(errors(runs, 'sgmrf', 2)):.2f} ±" in table(picked)[2][1]
    pooled = cli.ok("report", folder, "--rows", "model", "--over", "dataset.train_views").out
    assert "over 4 runs" in pooled and "Averaged over dataset.train_views (2, 12)" in pooled
    assert "values are 0, 1" in cli.refused("report", folder, *AXES, "--where", "seed=7")


def test_copies_count_once_missing_cells_stay_empty_and_code_is_a_key(cli, sweep, monkeypatch):
    shutil.copytree(sweep[0], "runs")
    assert cli.ok("report", "runs", sweep[0], *AXES).out == cli.ok("report", "runs", *AXES).out
    for gone in ("sgmrf-2-0", "sgmrf-2-1", "sgmrf-12-0"):
        shutil.rmtree(f"runs/{gone}")
    _, gap, single = table(cli.ok("report", "runs", *AXES).out)[2]
    assert gap == "–" and "±" not in single
    caption, _, note, *_ = cli.ok("report", "runs", *AXES).out.split("\n\n")
    assert "2 seeds" not in caption and "1 seed for sgmrf / 12; 2 seeds for nearest / 2" in note
    monkeypatch.setattr("coilbench.runs.provenance.code_digest", lambda *_: "edited")
    same = "dataset=demo", "model=sgmrf", "dataset.train_views=12"
    assert "differ in code" in cli.refused("report", "runs", cli.run(*same).folder, *AXES)


def test_folds_give_the_spread_and_paths_and_presets_can_be_axes(cli, class_folders):
    for name in ("=a & b", "c_d"):
        class_folders(name, range(0, 36, 4 + len(name) % 2))
    settings = "dataset=folder", "dataset.folds=3", "model=nearest", "corrupt.noise=60"
    run = cli.run(*settings, "dataset.train==a & b")
    cli.ok("run", *settings, "dataset.train=c_d", "experiment=smoke", "output_dir=deep/er")
    spread = run.result["spread"]["error_percent"]
    markdown = cli.ok("report", ".", "--rows", "dataset.train,experiment", "--best", "none").out
    assert table(markdown)[1] == [
        r"=a \& b",
        "–",
        f"{run.result['error_percent']:.2f} ± {spread['std']:.2f}",
    ]
    assert table(markdown)[2][:2] == ["c_d", "smoke"] and "over 3 folds" in markdown
    cli.ok("report", ".", "--rows", "dataset.train", "-o", "t.csv")
    assert "\n'=a & b," in Path("t.csv").read_text()


def test_runs_on_changed_images_are_not_taken_for_seeds(cli, class_folders):
    for views in ([0, 9, 18, 27], [4]):
        cli.run(
            "dataset=folder", f"dataset.train={class_folders('photos', views)}", "model=nearest"
        )
    assert "same settings and seed" in cli.refused("report", ".", "--rows", "model")
    cli.ok("report", ".")


def test_seeds_on_changed_images_are_not_averaged_and_models_on_them_not_ranked(cli, class_folders):
    settings = "dataset=folder", f"dataset.train={class_folders('photos', [0, 9, 18, 27])}"
    runs = [cli.run(*settings, "model=nearest", f"seed={seed}").folder for seed in (0, 1)]
    assert "over 2 seeds" in cli.ok("report", *runs, "--rows", "model").out
    class_folders("photos", [4])
    later = cli.run(*settings, "model=nearest", "seed=2").folder
    assert "differ in images" in cli.refused("report", *runs, later, "--rows", "model")
    other = cli.run(*settings, "model=sgmrf").folder
    markdown = cli.ok("report", *runs, other, "--rows", "model", "--best", "column").out
    assert "**" not in markdown and "also differ in images" in markdown


def test_no_cell_is_bold_across_different_data_and_the_difference_is_named(
    cli, sweep, class_folders
):
    runs = sweep[1]
    unlike = runs["sgmrf", 2, 0].folder, runs["nearest", 12, 0].folder
    for best in ([], ["--best", "column"]):
        markdown = cli.ok("report", *unlike, "--rows", "model", *best).out
        assert "**" not in markdown and "bold" not in markdown
        assert "dataset.train_views: 12 for nearest; 2 for sgmrf" in markdown
    own = cli.run("dataset=folder", f"dataset.train={class_folders('photos')}", "model=svm").folder
    alike = runs["sgmrf", 12, 0].folder, runs["nearest", 12, 0].folder
    markdown = cli.ok("report", own, *alike, "--rows", "model").out
    bold = {model for model, cell in table(markdown)[1:] if "**" in cell}
    assert bold and "svm" not in bold and "among cells with the same data" in markdown
    assert "dataset: folder for svm; demo for nearest, sgmrf" in markdown
    assert "**" not in cli.ok("report", own, alike[0], "--rows", "dataset").out


def test_several_metrics_make_one_table(cli, sweep):
    folder, runs = sweep
    where = "--where", "dataset.train_views=2", "--where", "seed=0"
    joined = cli.ok("report", folder, *where, "--metric", "error_percent,n_test").out
    repeated = "--metric", "error_percent", "--metric", "n_test"
    assert joined == cli.ok("report", folder, *where, *repeated).out
    header, _, (model, error, count) = table(joined)
    assert (header, model) == (["model", "Error (%)", "n_test"], "sgmrf")
    run = runs["sgmrf", 2, 0]
    assert (error.strip("*"), count) == (f"{run.error_percent:.2f}", f"{run.n_test:.2f}")
    for name in ("t.csv", "t.tex", "t.png", "t.json", "t.html"):
        axes = AXES * (name != "t.html")
        cli.ok("report", folder, *axes, "--metric", "errors, n_test", "-o", name)
    first = next(csv.DictReader(Path("t.csv").read_text().splitlines()))
    assert (
        float(first["n_test: 12"]) == runs["nearest", 12, 0].n_test and first["errors: 2 n"] == "2"
    )
    cells = json.loads(Path("t.json").read_bytes())["cells"]
    assert [cell["metric"] for cell in cells] == ["errors"] * 4 + ["n_test"] * 4
    assert "'nope'" in cli.refused("report", folder, "--metric", "errors,nope")


def test_a_swept_number_gives_curves_with_bands(sweep):
    folder, runs = sweep
    pivot = Pivot(find_runs([folder]), ["dataset.train_views"], ["model"], "error_percent")
    axes = pivot_plot(pivot).axes[0]
    for model, line, band in zip(("nearest", "sgmrf"), axes.lines, axes.collections, strict=True):
        means, stds = (
            [f(errors(runs, model, v)) for v in (2, 12)] for f in (np.mean, statistics.stdev)
        )
        assert line.get_xydata() == pytest.approx(np.column_stack([(2, 12), means]))
        assert band.get_paths()[0].vertices[:, 1].max() == pytest.approx(max(np.add(means, stds)))


def test_a_lone_point_keeps_its_spread_and_an_empty_curve_leaves_the_layout_alone(sweep):
    runs = sweep[1]
    untested = Run(runs["sgmrf", 2, 0].folder, runs["sgmrf", 2, 0].result | {"error_percent": None})
    chosen = [runs["nearest", 2, 0], runs["nearest", 2, 1], runs["nearest", 12, 0], untested]
    figure = pivot_plot(Pivot(chosen, ["model"], ["dataset.train_views"], "error_percent"))
    figure.draw_without_rendering()
    (axes,), values = figure.axes, errors(runs, "nearest", 2)
    assert axes.get_position().height > 0.7
    (whisker,) = axes.collections[1].get_segments()
    assert np.ptp(whisker[:, 1]) == pytest.approx(2 * statistics.stdev(values))


def test_every_plot_comes_as_pdf_and_svg_and_replaces_no_other_file(cli, sweep):
    written = cli.ok("report", sweep[0], "--where", "seed=0", "--plots", "plots").out.split()
    for stem in ("curve-dataset.train_views", "errors", "times", "sgmrf-2-0/search-1"):
        assert Path(f"plots/{stem}.pdf").read_bytes().startswith(b"%PDF")
        assert "<svg" in Path(f"plots/{stem}.svg").read_text() and f"plots/{stem}.svg" in written
    for name in ("a.pdf", "a.svg", "a.png") * 2:
        cli.ok(
            "report", sweep[0], "--rows", "model", "--where", "dataset.train_views=2", "-o", name
        )
    for name in ("paper.tex", "paper.pdf", "notes.md", "data.csv"):
        Path(name).write_text("mine")
        assert "not a report" in cli.refused("report", sweep[0], *AXES, "-o", name)
    assert ".tex" in cli.refused("report", sweep[0], *AXES, "-o", "table.docx")
