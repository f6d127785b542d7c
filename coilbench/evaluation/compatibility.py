"""Refusing samples that a model cannot train or be tested on, before any slow work starts."""

from coilbench.checks.errors import UserError
from coilbench.datasets.base import Sample
from coilbench.evaluation.partition import Partition
from coilbench.models.base import Model


def check_compatible(partition: Partition, model: Model) -> None:
    """Raise a `UserError` if a training set has no object, or a sample does not suit the model.

    A sample does not suit if it has several unboxed objects and the model finds only one, or if it
    lacks an angle or a size that the model is set to be given.
    """
    for train, test in partition.folds:
        if not any(sample.labels for sample in train):
            raise UserError("The training set has no image with an object in it.")
        _check_samples(train, model, training=True)
        _check_samples(test, model, training=False)
    _check_samples(partition.refit or [], model, training=True)


def _check_samples(samples: list[Sample], model: Model, training: bool) -> None:
    given = model.given(training)
    for sample in samples:
        objects = [each for each in sample.objects if not each.negative]
        if len(objects) > 1 and not (sample.boxed or model.counts_objects):
            raise UserError(
                f"{sample.name} is listed with another label or angle too, and this model takes "
                "one object in an image.\nGive each object a box, or keep one row for the image."
            )
        scene_with_poses = training and not sample.label and all(each.pose for each in objects)
        if "angle" in given and sample.angle is None and not scene_with_poses:
            raise UserError(
                f"The rotation is set to known, but the dataset gives no angle for {sample.name}."
                "\nSet model.rotation and model.train_rotation to search or none, or use a "
                "listing with an angle column."
            )
        if "size" in given and objects and not any(each.box or each.pose for each in objects):
            raise UserError(
                f"The scale is set to known, but the dataset gives no size for {sample.name}.\n"
                "Use model.train_scale=search, or a listing with x, y and size columns."
            )
