"""Evaluating a model on a dataset: splitting the samples, training, testing and scoring.

Start at `evaluate.py`, which runs these stages in plain Python, without configs or output files.

1. Split the samples into training and test sets.
    partition.py          `Partition` and `Fold`, the result of a split
    split.py              `Split`: a given or a random split, without leakage
    stratified.py         drawing a stratified hold-out or cross-validation folds
    groups.py             the groups of images that must stay on one side of a split
    duplicates.py         the search for near-duplicates among many images
    same_view.py          the test of whether two images are near-duplicates
2. Adapt the partition.
    subsample.py          fewer classes or images
    backgrounds.py        background photos and negatives as further training images
    corrupt.py            noise, occlusion and a change of brightness in the test images
    distractors.py        objects in the test images that the model was not taught
    crops.py              annotated boxes as images of their own, for classifiers
3. Train and test.
    compatibility.py      refusing samples that the model cannot handle
    trainer.py            fitting a model, and timing each stage
    scoring.py            running a fitted model on test images, and pairing its answers
    outcome.py            `Outcome`: the result on one test image, and the error rate
4. Score the outcomes against the ground truth.
    objectives.py         the scoring of classification and of detection
    matching.py           COCO's matching of detections to objects by IoU
    average_precision.py  AP, AP50, precision and recall
    error_analysis.py     the cause of each false positive and false negative
    thresholds.py         the precision and recall that each threshold gives
    intervals.py          Wilson confidence intervals for grouped images
    ranking.py            AP50 on resampled test sets, and its confidence interval

Two modules serve models that are already fitted:
    answer_files.py       reading any detector's answers, to score them in place of stage 3
    recalibration.py      fitting confidences and thresholds to labelled images

docs/evaluation.md defines the figures, and docs/methods/ explains the algorithms.
"""

BOX_FIGURES = ("ap50", "ap", "precision", "recall")
"""The detection percentages in result.json. Importing them from here does not load OpenCV."""
