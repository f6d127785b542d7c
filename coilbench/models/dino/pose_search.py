"""The compiled inner loop of alignment: the box at which a template scores highest on a grid.

A pose is float32 (4,): the x and y of the box's centre, its width and its height, all in tokens of
the grid. There is no angle, as each angle has its own template.
"""

from typing import Any

import numpy as np

from coilbench.compute.compiled import f32, inline, kernel

_REFINEMENT_STEPS = (0.5, 0.5, 0.25, 0.25, 0.12)  # tokens by which an edge moves, in each round
_MIN_SIDE = 0.5  # tokens


@kernel
def best_pose(
    scores: Any, positions: Any, start: Any, scales: Any, max_shift: Any, aspect_penalty: Any
) -> Any:
    """Search for the pose with the highest total score: exhaustively, and then edge by edge.

    scores : float32 (n, rows, columns), the score of each template token on each token of the grid
    positions : (n, 2), each template token's x and y in the box, from -½ to ½
    start : the pose to search around
    scales : the factors to try on its size
    max_shift : how far its centre may move, as a fraction of the box's sides
    aspect_penalty : the total is multiplied by exp(-this × log² of the change in aspect ratio)

    Returns the pose and its total.
    """
    rows, columns = scores.shape[1:]
    pose, best = start.copy(), f32(-1)
    # Try each scale at each shift by whole tokens.
    for scale in scales:
        width, height = start[2] * scale, start[3] * scale
        across, down = int(max_shift * width + 1), int(max_shift * height + 1)
        totals = np.zeros((2 * down + 1, 2 * across + 1), np.float32)
        for token in range(len(positions)):
            left = int(np.floor(start[0] + positions[token, 0] * width)) - across
            top = int(np.floor(start[1] + positions[token, 1] * height)) - down
            for row in range(max(top, 0), min(top + 2 * down + 1, rows)):
                for column in range(max(left, 0), min(left + 2 * across + 1, columns)):
                    totals[row - top, column - left] += scores[token, row, column]
        row, column = divmod(int(np.argmax(totals)), 2 * across + 1)
        if totals[row, column] > best:
            best = totals[row, column]
            pose[0], pose[1] = start[0] + column - across, start[1] + row - down
            pose[2], pose[3] = width, height
    # Refine by coordinate ascent on the left, top, right and bottom edges.
    aspect = start[2] / start[3]
    best, trial = _total_score(scores, positions, pose, aspect, aspect_penalty), pose.copy()
    for step in _REFINEMENT_STEPS:
        for edge in range(4):
            for move in (-step, step):
                trial[:] = pose
                trial[edge % 2] += move / 2
                trial[2 + edge % 2] += move if edge > 1 else -move
                if trial[2 + edge % 2] < _MIN_SIDE:
                    continue
                total = _total_score(scores, positions, trial, aspect, aspect_penalty)
                if total > best:
                    best, pose[:] = total, trial
                    break
    return pose, best


@inline
def _total_score(scores: Any, positions: Any, pose: Any, aspect: Any, aspect_penalty: Any) -> Any:
    total = f32(0)
    for token in range(len(positions)):
        x, y = pose[0] + positions[token, 0] * pose[2], pose[1] + positions[token, 1] * pose[3]
        total += _bilinear(scores[token], x, y)
    return total * np.exp(-aspect_penalty * np.log(pose[2] / pose[3] / aspect) ** 2)


@inline
def _bilinear(plane: Any, x: Any, y: Any) -> Any:
    """Sample a (rows, columns) plane, which is taken to be 0 outside its edges."""
    rows, columns = plane.shape
    x, y = x - f32(0.5), y - f32(0.5)
    left, top = int(np.floor(x)), int(np.floor(y))
    total = f32(0)
    for row in range(max(top, 0), min(top + 2, rows)):
        for column in range(max(left, 0), min(left + 2, columns)):
            total += plane[row, column] * (1 - abs(x - f32(column))) * (1 - abs(y - f32(row)))
    return total
