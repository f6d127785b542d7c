"""The plain rivals, and any scikit-learn classifier."""
