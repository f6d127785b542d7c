"""Applying a fitted model to images: encoding them, and turning candidates into answers."""
