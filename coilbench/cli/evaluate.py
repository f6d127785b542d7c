"""`coilbench evaluate`: scoring a run's model, or a file of answers, on labelled images."""

from argparse import Namespace

from coilbench.cli.options import data_paths, requested_context, requested_decision
from coilbench.reports.summary import summary
from coilbench.runner.evaluating import evaluate


def command(options: Namespace) -> int:
    """Write the new run, and print its results."""
    decision, context = requested_decision(options), requested_context(options)
    data, file = data_paths([options.data]), options.predictions
    print(
        summary(evaluate(options.run, file, data, options.output, decision, options.name, context))
    )
    return 0
