"""Final selection: from the search's hypotheses to the objects in the image.

selector.py  `Selector`: fits the outlines, scores the hypotheses and selects among them
scoring.py   the factors of the score that come from size, colour and the outline fit
explain.py   greedy selection by masks, in which an accepted object suppresses what it covers
"""
