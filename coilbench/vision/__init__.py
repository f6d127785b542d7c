"""Image operations that several models share.

boxes.py        the geometry of axis-aligned boxes, IoU and non-maximum suppression
resizing.py     resizing images and masks
warping.py      sampling an image under a change of position, scale and angle
sift.py         extracting and matching SIFT keypoints
compositing.py  cutting objects out, and pasting them on backgrounds
segmentation/   separating the object in a reference image from its background
"""
