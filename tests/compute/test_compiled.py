import numba
import numpy as np

from coilbench.compute.compiled import fast_exp, fast_log


@numba.njit
def exps_and_logs(exponents, values):
    return [fast_exp(x) for x in exponents], [fast_log(x) for x in values]


def test_exp_and_log_agree_with_numpy():
    exponents = np.linspace(-79, 20, 5001, dtype="f4")
    values = np.geomspace(1e-30, 1e30, 5001, dtype="f4")
    exps, logs = exps_and_logs(exponents, values)
    np.testing.assert_allclose(exps, np.exp(exponents.astype(float)), rtol=6e-6)
    np.testing.assert_allclose(logs, np.log(values.astype(float)), rtol=3e-7, atol=2e-7)
