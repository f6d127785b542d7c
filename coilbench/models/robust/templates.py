"""References ready to be laid on a scene in any pose."""

import threading
from collections.abc import Callable, Sequence

import numpy as np

from coilbench.compute.compiled import f32
from coilbench.models.robust import align
from coilbench.models.robust.features import SceneFeatures
from coilbench.models.robust.points import points_of
from coilbench.models.robust.references import Reference, girths_of
from coilbench.models.robust.settings import Settings
from coilbench.picture import Array

RIGID = 1e4
"""A stiffness that holds a parameter still."""


class Templates:
    """The points of `count` references, each from `make` when it is first needed.

    One scene needs few of a large bank, so its answer need not wait for the rest.
    """

    def __init__(self, make: Callable[[int], Array], count: int, resolution: int) -> None:
        self.resolution, self._make, self._lock = resolution, make, threading.Lock()
        self._points = np.empty((align.FIELDS, 0), f32)
        self._spans, self._hessians = np.zeros((count, 2), np.intp), np.zeros((count, 6, 6))
        self._solvers: dict[tuple[float, ...], tuple[Array, Array]] = {}

    @classmethod
    def of(
        cls, references: Sequence[Reference], resolution: int, settings: Settings
    ) -> "Templates":
        return cls(
            lambda n: points_of(references[n], resolution, settings), len(references), resolution
        )

    def prepare(self, indices: Array) -> None:
        """Append the points that are lacking. Those that another thread is reading stay valid."""
        with self._lock:
            lacking = np.unique(indices[self._spans[indices, 1] == 0])
            if not len(lacking):
                return
            made, used = list(map(self._make, lacking.tolist())), self._spans.max()
            ends = used + np.cumsum([0, *(each.shape[1] for each in made)])
            if ends[-1] > self._points.shape[1]:
                grown = np.empty((align.FIELDS, ends[-1] + used), f32)
                grown[:, :used] = self._points[:, :used]
                self._points = grown
            np.concatenate(made, axis=1, out=self._points[:, used : ends[-1]])
            self._spans[lacking] = np.column_stack([ends[:-1], ends[1:]])
            self._hessians[lacking] = list(map(align.hessian, made))
            self._solvers.clear()

    def fit(
        self,
        scene: SceneFeatures,
        indices: Array,
        poses: Array,
        steps: int = 0,
        turning: float = RIGID,
        deforming: float = RIGID,
        growing: float = 0,
    ) -> tuple[Array, Array]:
        """Poses (n, 6) after Gauss-Newton `steps`, and the `align.MEASURES` (n, 5) there.

        turning, deforming, growing : the stiffness of the angle, the aspect and shear, and the size
        """
        poses, measures = poses.astype(float), np.zeros((len(indices), align.MEASURES))
        indices = np.ascontiguousarray(indices)
        self.prepare(indices)
        with self._lock:
            points, spans = self._points, self._spans.copy()
            solvers, springs = self._solver((0, 0, growing, turning, deforming, deforming))
        rungs = scene.rungs(np.maximum(girths_of(poses), 1) / self.resolution)
        for rung in set(rungs.tolist()):
            level, cell = scene.level(rung)
            rows = np.flatnonzero(rungs == rung)
            align.fit(
                level,
                cell,
                points,
                spans,
                solvers,
                springs,
                self.resolution,
                steps,
                rows,
                indices,
                poses,
                measures,
            )
        return poses, measures

    def _solver(self, stiffness: tuple[float, ...]) -> tuple[Array, Array]:
        if stiffness not in self._solvers:
            curvature = np.einsum("nii->ni", self._hessians) + 1e-3
            springs = curvature * stiffness
            damped = self._hessians + (springs + 0.01 * curvature)[..., None] * np.eye(6)
            self._solvers[stiffness] = np.linalg.inv(damped), springs
        return self._solvers[stiffness]
