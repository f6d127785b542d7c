"""Keypoints, verified by RANSAC."""
