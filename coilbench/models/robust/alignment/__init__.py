"""Alignment and verification: refining a pose, and measuring how well a variant matches there.

points.py        a reference as a template of weighted points
gauss_newton.py  the compiled loops that align such a template and correlate it with the image
templates.py     `PointTemplates`: the templates of many references, and the entry to those loops
outline_fit.py   `OutlineFitter`: the sub-pixel pose, from fitting the outline to the image's edges
interior.py      `Interiors`: comparing colour, brightness and texture inside the outline
"""
