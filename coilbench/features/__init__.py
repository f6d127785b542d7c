"""Features: cues that turn a picture into a vector. See `base.Cue`."""
