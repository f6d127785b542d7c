defaults:
  - submitit_slurm

name: coilbench
cpus_per_task: 4
mem_gb: 8
timeout_min: 120
array_parallelism: 32
