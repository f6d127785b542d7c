"""What the models of cue vectors share."""
