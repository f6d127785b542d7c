"""Text, HTML pages, tables, plots and drawings. A report of runs reads nothing but their folders.

One run:
    summary       the text that `coilbench run` prints
    run_page      its report.html
    run_plots     its precision-recall curves and parameter searches
Several runs:
    tables        the tables of `coilbench reproduce`
    sweep_table   the table of a sweep's jobs
    compare/      the tables, plots and significance tests of `coilbench report`
One image:
    draw          boxes and labels, for `coilbench predict --draw`
Shared parts:
    metrics       the metrics' titles, and which metric a run leads with
    markup        data frames as Markdown, LaTeX and CSV
    pages         rendering the HTML in templates/
    plots         curves and bars, and the figures of `tables`
    plot_files    saving a figure, or embedding it in a page
    fonts         fallback fonts for class names in other scripts

Matplotlib is slow to import, so `run_page` and `tables` import the plots only when they draw one.
"""
