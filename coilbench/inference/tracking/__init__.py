"""Following objects through a video. docs/methods/tracking.md describes the method.

The detector only runs on key frames. The frames between two of them form a *segment*.

    segments.py   measures the camera's motion, finds cuts, and divides the frames into segments
    flow.py       carries boxes through a segment by optical flow, forwards or backwards
    tracker.py    matches the objects of a segment's two key frames, and gives each frame its boxes
"""
