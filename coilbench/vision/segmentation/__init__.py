"""Separating the object in a reference image from its background. Test scenes are never segmented.

There are three entry points, as the models need different results:

    masks.py    a binary mask from grey levels, for the papers' models, `keypoints` and splits
    matte.py    an alpha matte with holes and sub-pixel edges, for `holistic_robust`
    photos.py   a binary mask guided by a backbone's tokens, for `holistic_dino`

They choose among these methods, by the kind of reference:

    cut-out            its own alpha channel
    plain background   background.py models the background, and thresholds the distance from it
    tight crop         tight_crop.py splits the image into two shades
    box                grabcut.py refines a guess from the box's shape, or from a saliency map
    cluttered photo    saliency.py finds the object, grabcut.py refines it, and shadows.py keeps
                       its shadow out of a second, zoomed pass

regions.py holds the geometry of masks. The package imports no model: a caller passes a backbone's
tokens in as a function. docs/methods/segmentation.md describes the methods and their limits.
"""
