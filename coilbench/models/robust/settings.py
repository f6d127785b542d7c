"""The settings of `HolisticRobust`. configs/model/holistic_robust.yaml explains each one.

A "size" in a setting's name is an object's √area, which geometry.py defines. A "resolution" is the
√area, in pixels, to which an object is resampled for one step of the search.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

from coilbench.checks.settings import Between, Count, NonNegative, Positive, UnitInterval

Resolution = Annotated[int, Between(6, 48)]
Sigma = Annotated[float, Between(0.1, 10)]


@dataclass(eq=False, repr=False, kw_only=True)
class RobustSettings:
    """A base class of the model, so that the stages can read its settings without importing it."""

    # Features
    contrast_sigmas: Sequence[Sigma] = (0.6, 1.6, 2.0)
    contrast_floor: Positive = 48.0
    gradient_floor: Positive = 9.0
    backdrop_greys: Sequence[Annotated[float, Between(0, 255)]] = (30, 75, 110, 150, 210)
    outline_discount: NonNegative = 4.0
    least_likeness: UnitInterval = 0.4

    # Proposals
    largest_side: Annotated[int, Between(32, 16_000)] = 6000
    least_size: Annotated[float, Between(8)] = 28.0
    scan_resolution: Resolution = 12
    scan_window: Annotated[float, Between(1, 2.5)] = 1.6
    scale_step: Annotated[float, Between(1.01, 2)] = 1.12
    angles: Annotated[int, Between(2, 120)] = 32
    components: Count = 72
    scan_damping: UnitInterval = 0.7
    screen: Count = 512
    screened_places: Count = 900
    probes: Count = 12
    places: Count = 150
    references_per_place: Count = 3

    # Alignment
    medium_resolution: Resolution = 20
    fine_resolution: Resolution = 40
    survivors: Count = 120
    leaders: Count = 8
    finalists: Count = 60
    stiffness: Positive = 0.1

    # Scoring
    part_weight: UnitInterval = 0.6
    grey_weight: NonNegative = 0.15
    outline_weight: NonNegative = 0.5
    exact_weight: NonNegative = 3.0
    spread_exponent: NonNegative = 1.5
    size_exponent: NonNegative = 0.35
    calibration_places: Annotated[int, Between(10)] = 600
    empty_scenes: Annotated[int, Between(2)] = 12
    threshold_margin: Positive = 1.3
    threshold: NonNegative | None = None

    # Training
    train_size_range: Sequence[Annotated[float, Between(0.03, 1)]] = (0.12, 0.7)
    duplicate_correlation: Positive = 0.96
    max_references: Count = 48
    max_rounds: Count = 18
    seeds_per_round: Count = 12
    least_match: UnitInterval = 0.4
    least_agreement: UnitInterval = 0.5
    least_first_agreement: UnitInterval = 0.72
    least_evidence: NonNegative = 0.6
