"""`model=keypoints`: the classic baseline of SIFT matching with RANSAC verification.

Stage                                                     File
1. Extract the SIFT keypoints of each training view       model.py, with vision/sift.py
2. Calibrate: count the inliers that arise by chance      model.py
3. Match a scene's keypoints, with a ratio test           model.py, with vision/sift.py
4. Fit a similarity transform to each view's matches      ransac.py
5. Report the best fit, remove its keypoints, and repeat  model.py
"""
