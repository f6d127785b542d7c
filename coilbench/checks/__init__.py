"""Checks of users' settings, and the error that reports a user's mistake."""
