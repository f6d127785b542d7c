"""The `coilbench` command line.

    main          the entry point: picks the command and turns errors into exit statuses
    parsers       every command's options and help
    complete      shell completion
    options       turns the options that several commands share into a decision and settings
    run, reproduce, predict, evaluate, update, export, report, data
                  one module for each command, with a function `command(options) -> exit status`
    prediction/   the inputs, batches and outputs of `predict`

`main` imports a command's module only after its arguments are parsed, so `--help` loads no
numerical library.
"""
