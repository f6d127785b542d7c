"""Datasets that are rendered or composed from a seed."""
