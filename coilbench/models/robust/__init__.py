"""`holistic_robust`: a shape matcher that finds rigid objects in clutter, with sub-pixel poses.

It matches masked templates by local contrast and normalised gradients, coarse to fine, and then
fits their outlines to the image's edges. docs/methods/shape-matcher.md describes the method.

Start with model.py (the estimator) and matcher.py (detection in one image). The stages are:

references/  an object's image, mask and outline, and its variants for dark and light backgrounds
training/    making references from views of an object, or learning them from cluttered scenes
search/      splitting an image into tiles, and the coarse-to-fine cascade on each, which calls:
proposals/     a sliding-window scan for likely variants, positions, sizes and angles
alignment/     refining a pose, and measuring how well the variant matches there
selection/   the final scores, and choosing the hypotheses that together explain the image

Several stages share these files:

settings.py    the settings that a user can change
geometry.py    poses, the reference frame, and `sqrt_area`, the measure of an object's size
features.py    local contrast and normalised gradients
edges.py       sub-pixel edge search along normals
hypotheses.py  a ranked list of variants with their poses and scores
"""
