"""What the models that search whole scenes share: geometry, the scan, and the estimator."""
