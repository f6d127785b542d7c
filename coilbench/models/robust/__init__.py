"""The holistic idea made to work in clutter: masks, normalised contrast, a calibrated score."""
