"""The holistic model on the tokens of DINOv2."""
