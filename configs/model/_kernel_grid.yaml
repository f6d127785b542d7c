# The kernel exp(-rho * sum |x^a - y^a|^b). A value that is null is searched in its grid.
a: null
b: null
rho: null
a_grid: [0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1.0]
b_grid: [0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1.0,
         1.1, 1.2, 1.3, 1.4, 1.5, 1.6, 1.7, 1.8, 1.9, 2.0]
# The candidates for rho, in units of 1 / the median distance.
rho_grid: [0.03125, 0.0625, 0.125, 0.25, 0.5, 1.0, 2.0, 4.0, 8.0, 16.0, 32.0, 64.0, 128.0, 256.0]
# A cue with more bins than wide_bins tries only the a in wide_a_grid, and only b = 2.
wide_bins: ${oc.select:features.suggests.wide_bins,256}
wide_a_grid: ${oc.select:features.suggests.a_grid,[0.125,0.25,0.5,1.0]}
