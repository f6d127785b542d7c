"""The gallery: what training has learnt about the known objects, in the form that is searched."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from coilbench.backbones.base import Backbone
from coilbench.models.dino.alignment import AlignmentRange, TemplateAlignment, align
from coilbench.models.dino.head import HeadVotes, ProposalHead, head_inputs
from coilbench.models.dino.keypoint_verification import GalleryKeypoints
from coilbench.models.dino.templates import TokenTemplateBank
from coilbench.models.dino.tokens import TokenGrid
from coilbench.models.dino.whitening import WhiteningProjection
from coilbench.picture import Array


@dataclass
class Gallery:
    """The descriptions of the views, and the networks that describe a scene in the same way.

    heads : an ensemble, whose outputs are averaged
    thumbnails : each view as a small RGBA image
    class_ids : (views,)
    hulls : (views, points, 2), the convex hull of each view's object, in the view's pixels
    """

    backbone: Backbone
    whitening: WhiteningProjection
    heads: list[ProposalHead]
    templates: TokenTemplateBank
    keypoints: GalleryKeypoints
    thumbnails: list[Array]
    class_ids: Array
    hulls: Array

    @cached_property
    def template_class_ids(self) -> Array:
        """(templates,): the class of each template."""
        return self.class_ids[self.templates.views]

    def votes(self, tokens: Array, colours: Array) -> HeadVotes:
        """Run the heads on raw tokens and their colour features, each (rows, columns, …)."""
        inputs = head_inputs(tokens, colours, self.whitening.mean)
        outputs = zip(*(head.predict(inputs) for head in self.heads), strict=True)
        return HeadVotes(*(np.mean(each, axis=0) for each in outputs))

    def align_class(
        self,
        class_id: int,
        similarities: Array,
        grid: TokenGrid,
        box: Array,
        limits: AlignmentRange,
    ) -> tuple[TemplateAlignment, int]:
        """Align the most promising templates of a class with a grid, near a box (4,) in pixels.

        similarities : (templates,). The templates with the highest are tried; -inf excludes one.

        Returns the best alignment, and the index of its template.
        """
        allowed = np.flatnonzero((self.template_class_ids == class_id) & np.isfinite(similarities))
        tried = allowed[np.argsort(-similarities[allowed], kind="stable")[: limits.max_templates]]
        aligned = [(align(self.templates[i], grid, box, limits), i) for i in tried.tolist()]
        return max(aligned, key=lambda pair: pair[0].score)
