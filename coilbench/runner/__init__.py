"""From a command's arguments to finished runs. This is the only package that uses Hydra.

Arguments to a config   overrides.py parses `KEY=VALUE`, and config_file.py a `--config` file;
                        catalogue.py lists the YAML files; config.py composes them
A config to a run       components.py builds the dataset, the cues and the model; experiment.py
                        evaluates them; published.py adds the paper's figure;
                        recording.py writes the run's files
A run to another run    stored_model.py opens a model with the settings of `--set`; evaluating.py,
                        updating.py and exporting.py are the three commands
`coilbench.run`         api.py
Sweeps                  sweep.py starts the jobs; job.py is one job; cluster.py submits to Slurm
Tables                  table_cells.py lists a table's cells; reproduce.py runs them;
                        shared_fits.py trains once for several; dependencies.py digests their code
"""
