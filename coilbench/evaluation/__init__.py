"""Splits, the decision, the objectives, and `evaluate`, which joins them."""
