"""Comparing finished runs, for `coilbench report`.

    config_keys    tabulates the runs' configs, and finds the keys in which they differ
    pivot          aggregates one metric into cells, by row and column keys
    pivot_table    formats pivots as Markdown, LaTeX or CSV, with the best cells in bold
    plots          draws pivots, confidence intervals, and error against time
    paired_runs    pairs the runs of two settings, and picks their significance test
    significance   the tests themselves, on plain arrays
    comparison     assembles the HTML page, the JSON and the exported plots

A *setting* is a config apart from its seed, so the runs of one setting are repeats of one
experiment. docs/methods/significance.md explains the tests.
"""
