_target_: coilbench.datasets.local.BenchParts
case: plain # a folder in parts/, under data_dir
