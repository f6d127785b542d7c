"""Applying a fitted model to images. A run's test and `coilbench predict` share this code.

recogniser.py  `Recogniser`, which `coilbench.load` returns. It runs these stages:
encoder.py     images → the model's input: feature vectors, or pictures for a detector
(the model)    that input → candidates, each with a confidence
decision.py    candidates → answers, by a confidence threshold and limits on their number
"""
