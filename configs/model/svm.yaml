_target_: coilbench.models.baselines.svm.SVM
# Cross-validation chooses from these grids, and ties go to the first. A one-item list fixes a value.
a_grid: ${oc.select:features.suggests.a_grid,[0.25,0.5,1.0]}
gamma_grid: [0.5, 0.125, 2.0] # in units of 1 / the median distance
c_grid: [100.0, 10.0]
folds: 4
