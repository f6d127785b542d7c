"""Proposals: a sliding-window scan finds rough poses that are worth aligning.

scan_level.py     an image's local contrast, resampled for objects of one size
proposer.py       `Proposer`: whitened, PCA-compressed templates, scanned over those levels
peaks.py          the local maxima of a scan, found without scoring every window
cluster_index.py  a k-means index, so that a large bank need not score every template
"""
