"""The pretrained network: its weights, and running it."""
