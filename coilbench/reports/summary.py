"""A run's figures in words."""

from collections import defaultdict
from collections.abc import Iterable

from coilbench.checks.errors import short_list
from coilbench.runs.run import Run

FIGURES = {
    "ap50": "AP50 (%)",
    "ap": "AP over IoU 0.5 to 0.95 (%)",
    "precision": "Precision (%)",
    "recall": "Recall (%)",
    "empty_rejected": "Empty scenes rejected (%)",
    "located_percent": "Named and placed (%)",
    "position_error_px": "Median position error (px)",
    "seconds_per_image": "Seconds for each test image",
    "fit_seconds": "Seconds to train",
}
"""The titles of the figures that a run may have beside its error."""

TABLE_FIGURES = {
    "error_percent": "Error (%)",
    **FIGURES,
    "n_objects": "Objects",
    "n_found": "Found",
    "n_invented": "Invented or misnamed",
    "score": "AP50, or the images answered rightly where the truth has no boxes (%)",
}
_TITLES_BY_OBJECTIVE: dict[tuple[str, str | None], str] = {
    ("error_percent", "detection"): "Images with any mistake (%)",
}


def title_of(metric: str, objective: str | None = None) -> str:
    """A figure's title. Under `objective`, one that both objectives have says which it means."""
    return _TITLES_BY_OBJECTIVE.get((metric, objective)) or TABLE_FIGURES.get(metric, metric)


def is_detection(run: Run) -> bool:
    return run.objective == "detection" and run.result["ap50"] is not None


def main_metric(run: Run) -> str:
    """The figure that a run leads with, and on which it is compared."""
    return "ap50" if is_detection(run) else "error_percent"


def by_objective(runs: Iterable[Run]) -> dict[str, list[Run]]:
    """The runs of each objective. Figures of different objectives are never compared."""
    found = defaultdict(list)
    for run in runs:
        found[run.objective].append(run)
    return dict(sorted(found.items()))


def data_notes(runs: Iterable[Run]) -> list[str]:
    """A sentence for each way in which the runs' images are not the published ones."""
    return [f"Data: {caveat}." for caveat in dict.fromkeys(run.caveat for run in runs) if caveat]


def headline(run: Run) -> str:
    """The main figure, in one line."""
    result = run.result
    if result["error_percent"] is None:
        return "not tested, as no image could be held out"
    if not is_detection(run):
        count = f"{result['errors']} of {result['n_test']}{groups_text(run)}"
        return f"error {result['error_percent']:.2f} % ({count}{_interval_text(run)})"
    count = f"{result['n_objects']} objects in {result['n_test']} images{groups_text(run)}"
    precision = "no answers" if run.precision is None else f"precision {run.precision:.2f} %"
    return (
        f"AP50 {run.ap50:.2f} %, {precision}, recall {run.recall:.2f} % "
        f"({count}{_interval_text(run)})"
    )


def groups_text(run: Run) -> str:
    """How many groups the test images form, if that is fewer than there are images."""
    groups = run.result.get("n_groups", run.n_test)
    return f", in {groups} group{'s' * (groups != 1)}" if groups < run.n_test else ""


def _interval_text(run: Run) -> str:
    interval, of = run.interval(main_metric(run)), " of AP50" * is_detection(run)
    return f"; 95 % interval{of} {interval[0]:.2f} to {interval[1]:.2f}" if interval else ""


def absent_classes_text(run: Run) -> str:
    """A sentence on the false positives that AP50 cannot see, or nothing."""
    absent = [
        f"{label} ({figures['n_invented']})"
        for label, figures in run.result.get("classes", {}).items()
        if figures["n_invented"] and not figures["n_objects"]
    ]
    if not absent:
        return ""
    return (
        "AP50 leaves out the false positives of classes that have no object in the test: "
        f"{short_list(absent, 20)}. Precision counts them."
    )


def published_text(run: Run) -> str:
    """The published error with its paper and table, and why ours differs; or nothing."""
    result = run.result
    if result.get("published_percent") is None:
        return ""
    source = f", in {result['published_source']}" if "published_source" in result else ""
    figure = f"Published error (%): {result['published_percent']:.2f}{source}"
    return f"{figure}. {result['published_note']}" if result.get("published_note") else figure


def decision_text(run: Run) -> str:
    """Which candidates counted as answers, in the options that make `predict` do the same."""
    decision = run.result["decision"]
    if decision["min_objects"] == decision["max_objects"] == 1:
        return "a forced choice, as with --min-objects 1 --max-objects 1"
    return " ".join(f"--{k.replace('_', '-')} {v:g}" for k, v in decision.items() if v is not None)


def spread_lines(run: Run) -> list[str]:
    """For each rate, how it varies between the folds around the run's one figure."""
    return [
        f"{title_of(name, run.objective)} over {len(run.result['folds'])} folds: "
        f"{run.result[name]:.2f} ± {each['std']:.2f}, from {each['min']:.2f} to {each['max']:.2f}"
        for name, each in run.result.get("spread", {}).items()
    ]


def summary(run: Run) -> str:
    """What `coilbench run` prints."""
    result = run.result
    titles = dict(FIGURES)
    if is_detection(run):
        for in_headline in ("ap50", "precision", "recall"):
            del titles[in_headline]
        titles["error_percent"] = title_of("error_percent", "detection")
    lines = [f"{result['model']} on {result['dataset']} ({result['features']}): {headline(run)}"]
    lines += filter(None, [absent_classes_text(run), published_text(run)])
    lines += [
        f"{title}: {result[k]:.2f}" for k, title in titles.items() if result.get(k) is not None
    ]
    lines += spread_lines(run)
    if result["decision"]["min_confidence"] and result["n_test"]:
        lines.append(f"Answers: {decision_text(run)}")
    if result["caveat"]:
        lines.append(f"Data: {result['caveat']}")
    if left_out := result.get("left_out"):
        lines.append(
            "Left out, as near-duplicates of training images or in their groups: "
            + short_list(left_out, 10)
        )
    if "note" in result["parameters"]:
        lines.append(result["parameters"]["note"])
    return "\n".join([*lines, f"Run folder: {run.folder}"])
