"""Applying a fitted model to images. A run's test and `coilbench predict` share this code.

`Recogniser`, in recogniser.py, is what `coilbench.load` returns. It runs these stages:

    images.py       a path, a PIL image or an array → a picture
    encoder.py      pictures → the model's input: feature vectors, or pictures for a detector
    (the model)     that input → candidates, each with a confidence
    calibration.py  those confidences → ones that are fitted to the user's images, if there are any
    decision.py     candidates → answers, by confidence thresholds and limits on their number
    masks.py        an answer → its visible pixels
    tracking/       the answers in a video's key frames → tracks through all its frames

settings.py changes the settings that need no training.
"""
