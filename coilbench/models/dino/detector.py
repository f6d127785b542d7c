"""The detector: a backbone, a gallery, the two heads and the scorer, put together."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from coilbench.models.dino.encoder import TokenEncoder
from coilbench.models.dino.gallery import Gallery
from coilbench.models.dino.rgba import NEUTRAL_GREY, in_grey, is_grey
from coilbench.models.dino.search import propose, verify_in_turn
from coilbench.models.dino.selection import FoundObject, select_objects
from coilbench.models.dino.verification import ClassHypothesis, ProposalVerifier
from coilbench.models.dino.weights import TrainedWeights
from coilbench.picture import Picture


class SearchOptions(NamedTuple):
    """How to search a picture. `HolisticDino` describes `tokens` and `patience`.

    angle : the objects' angle in degrees, or None if it is unknown
    """

    tokens: int
    patience: int
    angle: float | None
    use_colour: bool
    use_keypoints: bool


@dataclass(frozen=True)
class Detector:
    """Finds the classes of a gallery. Several threads may use one at the same time."""

    encoder: TokenEncoder
    weights: TrainedWeights
    gallery: Gallery

    def find(self, picture: Picture, options: SearchOptions) -> list[FoundObject]:
        """Return the objects in a picture, with those of hidden classes."""
        return select_objects(self.verify(picture, options), picture.pixels.shape)

    def verify(self, picture: Picture, options: SearchOptions) -> list[list[ClassHypothesis]]:
        """Return the hypotheses of each verified proposal."""
        pixels, use_colour = picture.rgb, options.use_colour
        if picture.visible is not None:
            pixels = np.where(picture.visible[..., None], pixels, np.uint8(NEUTRAL_GREY))
        # If only the views or only the picture has colour, that must not count against an object.
        if self._has_only_grey_views:
            pixels = in_grey(pixels)
        elif is_grey(pixels):
            use_colour = False
        encoder, gallery, weights = self.encoder, self.gallery, self.weights
        proposals = propose(
            pixels, encoder, weights.proposal_head, gallery, options.tokens, use_colour
        )
        verifier = ProposalVerifier(
            encoder,
            weights.verification_head,
            weights.scorer,
            gallery,
            pixels,
            options.angle,
            use_colour,
            options.use_keypoints,
        )
        return verify_in_turn(proposals, verifier, options.patience)

    @cached_property
    def _has_only_grey_views(self) -> bool:
        known = self.gallery.entries[: self.gallery.known]
        return all(view.is_grey for entry in known for view in entry.views)
