"""A run's figures in words."""

from collections.abc import Iterable

from coilbench.errors import some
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


def is_detection(run: Run) -> bool:
    return run.result.get("objective") == "detection" and run.result["ap50"] is not None


def data_notes(runs: Iterable[Run]) -> list[str]:
    """A sentence for each way in which the runs' images are not the published ones."""
    return [f"Data: {caveat}." for caveat in dict.fromkeys(run.caveat for run in runs) if caveat]


def headline(run: Run) -> str:
    """The main figure, in one line."""
    result = run.result
    if result["error_percent"] is None:
        return "not tested, as no image could be held out"
    if is_detection(run):
        objects = f"{result['n_objects']} objects in {result['n_test']} images"
        return f"AP50 {result['ap50']:.2f} % ({objects})"
    low, high = result["interval_95"]
    return (
        f"error {result['error_percent']:.2f} % ({result['errors']} of {result['n_test']}; "
        f"95 % interval {low:.2f} to {high:.2f})"
    )


def decision_text(run: Run) -> str:
    """Which candidates counted as answers, in the options that make `predict` do the same."""
    decision = run.result["decision"]
    if decision["min_objects"] == decision["max_objects"] == 1:
        return "a forced choice, as with --min-objects 1 --max-objects 1"
    return " ".join(f"--{k.replace('_', '-')} {v:g}" for k, v in decision.items() if v is not None)


def spread_lines(run: Run) -> list[str]:
    return [
        f"{TABLE_FIGURES[name]} over {len(run.result['folds'])} folds: {each['mean']:.2f} ± "
        f"{each['std']:.2f}, from {each['min']:.2f} to {each['max']:.2f}"
        for name, each in run.result.get("spread", {}).items()
    ]


def summary(run: Run) -> str:
    """What `coilbench run` prints."""
    result = run.result
    titles = {"published_percent": "Published error (%)", **FIGURES}
    if is_detection(run):
        del titles["ap50"]
        titles["error_percent"] = "Images with any mistake (%)"
    lines = [f"{result['model']} on {result['dataset']} ({result['features']}): {headline(run)}"]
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
            + some(left_out, 10)
        )
    if "note" in result["parameters"]:
        lines.append(result["parameters"]["note"])
    return "\n".join([*lines, f"Run folder: {run.folder}"])
