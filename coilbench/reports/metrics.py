"""The metrics that reports show: their titles, and the one that a run leads with.

A metric is any number that `Run.figure` returns, named by its dotted key in result.json.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from coilbench.checks.errors import unknown_name
from coilbench.runs.run import Run, numbers_in

SUMMARY_TITLES = {
    "ap50": "AP50 (%)",
    "ap": "AP over IoU 0.5 to 0.95 (%)",
    "precision": "Precision (%)",
    "recall": "Recall (%)",
    "mask_ap50": "Mask AP50 (%)",
    "mask_ap": "Mask AP over IoU 0.5 to 0.95 (%)",
    "mask_iou": "Mean mask IoU of the true positives",
    "empty_rejected": "Empty scenes rejected (%)",
    "located_percent": "Correctly classified and located (%)",
    "position_error_px": "Median position error (px)",
    "seconds_per_image": "Seconds for each test image",
    "fit_seconds": "Seconds to train",
}
"""The metrics that a run's summary and page list beside its error, if it has them."""

METRIC_TITLES = {
    "error_percent": "Error (%)",
    **SUMMARY_TITLES,
    "n_objects": "Objects",
    "n_found": "Found",
    "n_invented": "False positives",
    "score": "AP50, or the images answered rightly where the truth has no boxes (%)",
}
"""These titles are also CSV column names and the captions in results/, so they must not change."""


def metric_title(metric: str, objective: str | None = None) -> str:
    """Return a metric's title, or its key if it has none.

    objective : that of the runs, if they share one. The error means something else in detection.
    """
    if (metric, objective) == ("error_percent", "detection"):
        return "Images with any mistake (%)"
    return METRIC_TITLES.get(metric, metric)


def is_detection(run: Run) -> bool:
    """Whether a run was scored against ground-truth boxes, and its test set had any."""
    return run.objective == "detection" and run.result["ap50"] is not None


def main_metric(*runs: Run) -> str:
    """The metric on which runs are compared: AP50 if all are detection runs, or else the error."""
    return "ap50" if all(map(is_detection, runs)) else "error_percent"


def by_objective(runs: Iterable[Run]) -> dict[str, list[Run]]:
    """Group runs as "classification" or "detection", whose metrics are never compared."""
    groups = defaultdict(list)
    for run in runs:
        groups[run.objective].append(run)
    return dict(sorted(groups.items()))


def has_metric(runs: Iterable[Run], metric: str) -> bool:
    """Whether any of the runs has a value for the metric."""
    return any(run.figure(metric) is not None for run in runs)


def parse_metrics(runs: Sequence[Run], arguments: Iterable[str]) -> list[str]:
    """Return the distinct metrics that the `--metric` arguments name. Refuse one that no run has.

    Commas separate metrics, unless the whole argument is one, as in `classes.nut, large.recall`.
    """
    metrics: list[str] = []
    for argument in arguments:
        is_one = has_metric(runs, argument)
        metrics += [argument] if is_one else filter(None, map(str.strip, argument.split(",")))
    for metric in metrics:
        if not has_metric(runs, metric):
            titled = [name for name in METRIC_TITLES if has_metric(runs, name)]
            keys = sorted({key for run in runs for key in numbers_in(run.result)})
            nested = "classes.", "spread.", "thresholds.", "distractors."
            overall = [key for key in keys if not key.startswith(nested)]
            raise unknown_name("metric", metric, titled + overall)
    return list(dict.fromkeys(metrics))
