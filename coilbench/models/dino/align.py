"""Laying a template on a grid of tokens: the box at which it explains most of them.

`gains` is (template's tokens, rows, columns): what each token of the template would gain on each
token of the grid. `places` (template's tokens, 2) says where each lies in its box, from -½ to ½.
A pose is the box's centre x and y, its width and its height, in the grid's tokens.
"""

from typing import Any

import numpy as np

from coilbench.compute.compiled import f32, inline, kernel


@inline
def _between(plane: Any, x: Any, y: Any) -> Any:
    """Bilinear, and fading to 0 outside the grid."""
    rows, columns = plane.shape
    x, y = x - f32(0.5), y - f32(0.5)
    left, top = int(np.floor(x)), int(np.floor(y))
    total = f32(0)
    for row in range(max(top, 0), min(top + 2, rows)):
        for column in range(max(left, 0), min(left + 2, columns)):
            total += plane[row, column] * (1 - abs(x - f32(column))) * (1 - abs(y - f32(row)))
    return total


@inline
def _merit(gains: Any, places: Any, pose: Any, aspect: Any, stiffness: Any) -> Any:
    total = f32(0)
    for token in range(len(places)):
        x, y = pose[0] + places[token, 0] * pose[2], pose[1] + places[token, 1] * pose[3]
        total += _between(gains[token], x, y)
    return total * np.exp(-stiffness * np.log(pose[2] / pose[3] / aspect) ** 2)


@kernel
def best_pose(gains: Any, places: Any, start: Any, scales: Any, reach: Any, stiffness: Any) -> Any:
    """The pose with the highest sum of gains, and that sum.

    Each of `scales` of the pose `start` is tried on a lattice, at up to `reach` of its sides from
    there. The best is then refined, and `stiffness` holds it to the aspect of `start`.
    """
    rows, columns = gains.shape[1:]
    pose, most = start.copy(), f32(-1)
    for scale in scales:
        width, height = start[2] * scale, start[3] * scale
        across, down = int(reach * width + 1), int(reach * height + 1)
        sums = np.zeros((2 * down + 1, 2 * across + 1), np.float32)
        for token in range(len(places)):
            left = int(np.floor(start[0] + places[token, 0] * width)) - across
            top = int(np.floor(start[1] + places[token, 1] * height)) - down
            for row in range(max(top, 0), min(top + 2 * down + 1, rows)):
                for column in range(max(left, 0), min(left + 2 * across + 1, columns)):
                    sums[row - top, column - left] += gains[token, row, column]
        row, column = divmod(int(np.argmax(sums)), 2 * across + 1)
        if sums[row, column] > most:
            most = sums[row, column]
            pose[0], pose[1] = start[0] + column - across, start[1] + row - down
            pose[2], pose[3] = width, height
    aspect = start[2] / start[3]
    most, tried = _merit(gains, places, pose, aspect, stiffness), pose.copy()
    for step in (0.5, 0.5, 0.25, 0.25, 0.12):
        for side in range(4):  # left, top, right and bottom move in turn
            for move in (-step, step):
                tried[:] = pose
                tried[side % 2] += move / 2
                tried[2 + side % 2] += move if side > 1 else -move
                if tried[2 + side % 2] < 0.5:
                    continue
                merit = _merit(gains, places, tried, aspect, stiffness)
                if merit > most:
                    most, pose[:] = merit, tried
                    break
    return pose, most
