"""What the model knows of each object.

reference.py  `Reference`: an image and a mask in the reference frame
outline.py    `Outline`: the mask's contour to a fraction of a pixel, and its convex hull
rendering.py  a reference's features at a working resolution, composited over plain backgrounds
variants.py   dropping duplicate references, and choosing the variants to search for
"""
