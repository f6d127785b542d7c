"""Separating the object in a reference image from its background."""
