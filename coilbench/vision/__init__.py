"""Image operations that several models share: boxes, resizing, warping, SIFT and segmentation."""
