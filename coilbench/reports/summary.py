"""A run's results in words: the summary that `run` prints, and sentences that its page shares."""

import shlex
from collections.abc import Iterable

from coilbench.checks.errors import short_list
from coilbench.reports.metrics import SUMMARY_TITLES, is_detection, main_metric, metric_title
from coilbench.runs.run import Run


def summary(run: Run) -> str:
    """Return the lines that `coilbench run` prints."""
    result, metrics = run.result, list(SUMMARY_TITLES)
    if is_detection(run):  # its headline has these three, in place of the error
        metrics = [name for name in metrics if name not in ("ap50", "precision", "recall")]
        metrics.append("error_percent")
    lines = [f"{result['model']} on {result['dataset']} ({result['features']}): {headline(run)}"]
    lines += filter(None, [absent_classes_text(run), distractors_text(run), published_text(run)])
    for name in metrics:
        if result.get(name) is not None:
            lines.append(f"{metric_title(name, run.objective)}: {result[name]:.2f}")
    lines += fold_spread_lines(run)
    if result["decision"]["min_confidence"] and (result["n_test"] or "update" in result):
        lines.append(f"Decision: {decision_text(run)}")
    if is_detection(run) and (
        best := result.get("thresholds", {}).get("overall", {}).get("best_f1")
    ):
        lines.append(
            f"Best F1 on these images: --min-confidence {best['confidence']:g}, with precision "
            f"{best['precision']:.2f} % and recall {best['recall']:.2f} %"
        )
    if result["caveat"]:
        lines.append(f"Data: {result['caveat']}")
    if left_out := result.get("left_out"):
        lines.append(
            "Test images left out, as near-duplicates of training images or in their groups: "
            + short_list(left_out, 10)
        )
    if "note" in result["parameters"]:
        lines.append(result["parameters"]["note"])
    return "\n".join([*lines, f"Run folder: {run.folder}"])


def headline(run: Run) -> str:
    """Return one line with the main metric, the size of the test set and the 95 % interval."""
    if run.error_percent is None:
        return f"not tested, as {untested_reason(run)}"
    evidence = groups_text(run)
    if interval := run.interval(main_metric(run)):
        subject = "95 % interval of AP50" if is_detection(run) else "95 % interval"
        evidence += f"; {subject} {interval[0]:.2f} to {interval[1]:.2f}"
    if not is_detection(run):
        return f"error {run.error_percent:.2f} % ({run.errors} of {run.n_test}{evidence})"
    return f"{detection_text(run)} ({run.n_objects} objects in {run.n_test} images{evidence})"


def untested_reason(run: Run) -> str:
    """Say why a run has no figures."""
    if "update" in run.result:
        return "the model has been updated. `coilbench evaluate` scores it"
    return "no image could be held out"


def distractor_confusions(run: Run) -> list[tuple[str, int, int]]:
    """Return ("A taken for B", how often, out of how many) for the distractors, the worst first."""
    rows = [
        (f"{label} taken for {known}", count, figures["n_objects"])
        for label, figures in run.result.get("distractors", {}).items()
        for known, count in figures["taken_for"].items()
    ]
    return sorted(rows, key=lambda row: -row[1])


def distractors_text(run: Run) -> str:
    """Name the classes of the ground truth that were not taught, or return "" if there are none."""
    if not (distractors := run.result.get("distractors")):
        return ""
    text = (
        f"Distractors, whose classes are not taught or not reported: {short_list(distractors, 8)}."
    )
    taken = short_list(f"{what} ({count})" for what, count, _ in distractor_confusions(run))
    return f"{text} False positives on them: {taken}." if taken else text


def detection_text(run: Run) -> str:
    """State a detection run's AP50, precision and recall."""
    precision = "no detections" if run.precision is None else f"precision {run.precision:.2f} %"
    return f"AP50 {run.ap50:.2f} %, {precision}, recall {run.recall:.2f} %"


def groups_text(run: Run) -> str:
    """Return a clause such as ", in 16 groups", or "" if each test image is its own group."""
    groups = run.result.get("n_groups", run.n_test)
    return f", in {counted(groups, 'group')}" if groups < run.n_test else ""


def absent_classes_text(run: Run) -> str:
    """Name the classes that have false positives but no ground truth, or return ""."""
    absent = [
        f"{label} ({counts['n_invented']})"
        for label, counts in run.result.get("classes", {}).items()
        if counts["n_invented"] and not counts["n_objects"]
    ]
    if not absent:
        return ""
    return (
        "AP50 leaves out the false positives of classes that have no object in the test: "
        f"{short_list(absent, 20)}. Precision counts them."
    )


def published_text(run: Run) -> str:
    """State the published error, its source and why ours differs, or return "" if it has none."""
    result = run.result
    if result.get("published_percent") is None:
        return ""
    source = f", in {result['published_source']}" if "published_source" in result else ""
    text = f"Published error (%): {result['published_percent']:.2f}{source}"
    return f"{text}. {result['published_note']}" if result.get("published_note") else text


def decision_text(run: Run) -> str:
    """State the run's threshold and object counts, as the options that give `predict` the same."""
    decision = run.result["decision"]
    if decision["min_objects"] == decision["max_objects"] == 1:
        return "a forced choice, as with --min-objects 1 --max-objects 1"
    numbers = {k: decision[k] for k in ("min_confidence", "min_objects", "max_objects")}
    words = [f"--{key.replace('_', '-')} {v:g}" for key, v in numbers.items() if v is not None]
    for label, value in decision.get("class_confidence", {}).items():
        words.append(f"--min-confidence {shlex.quote(f'{label}={value:g}')}")
    if classes := decision.get("classes"):
        words.append(f"--classes {shlex.quote(','.join(classes))}")
    return " ".join(words)


def fold_spread_lines(run: Run) -> list[str]:
    """Return a line for each cross-validated metric: its pooled value, deviation and range."""
    return [
        f"{metric_title(name, run.objective)} over {len(run.result['folds'])} folds: "
        f"{run.result[name]:.2f} ± {each['std']:.2f}, from {each['min']:.2f} to {each['max']:.2f}"
        for name, each in run.result.get("spread", {}).items()
    ]


def data_notes(runs: Iterable[Run]) -> list[str]:
    """Return a sentence for each distinct way in which the runs' data is not the published data."""
    return [f"Data: {caveat}." for caveat in dict.fromkeys(run.caveat for run in runs) if caveat]


def counted(count: int, noun: str) -> str:
    """Return, for example, "1 seed" or "2 seeds"."""
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"
