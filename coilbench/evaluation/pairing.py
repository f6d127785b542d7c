"""Refusing samples that a model cannot learn or answer, before any long work."""

from coilbench.checks.errors import UserError
from coilbench.datasets.base import Sample
from coilbench.evaluation.parts import Partition
from coilbench.models.base import Model


def check_pairing(parts: Partition, model: Model) -> None:
    for train, test in parts.folds:
        if not any(sample.labels for sample in train):
            raise UserError("The training set has no image with an object in it.")
        _check_samples(train, model, training=True)
        _check_samples(test, model, training=False)
    _check_samples(parts.refit or [], model, training=True)


def _check_samples(samples: list[Sample], model: Model, training: bool) -> None:
    given = model.given(training)
    for sample in samples:
        if len(sample.objects) > 1 and not (sample.boxed or model.counts_objects):
            raise UserError(
                f"{sample.name} is listed with another label or angle too, and this model takes "
                "one object in an image.\nGive each object a box, or keep one row for the image."
            )
        posed = training and not sample.label and all(each.pose for each in sample.objects)
        if "angle" in given and sample.angle is None and not posed:
            raise UserError(
                f"The rotation is set to known, but the dataset gives no angle for {sample.name}."
                "\nSet model.rotation and model.train_rotation to search or none, or use a "
                "listing with an angle column."
            )
        if (
            "size" in given
            and sample.objects
            and not any(each.box or each.pose for each in sample.objects)
        ):
            raise UserError(
                f"The scale is set to known, but the dataset gives no size for {sample.name}.\n"
                "Use model.train_scale=search, or a listing with x, y and size columns."
            )
