"""Spin-glass Markov random fields: SG-MRF and its ultrametric extension, USG-MRF.

After Caputo, Dorkó and Niemann (2002), whose equation numbers the docstrings use. Every training
vector is a prototype. A query gets an energy for each class from its kernel values to that class's
prototypes, and the class with the lowest energy wins (eq. 5). SG-MRF has one kernel on the whole
vector. USG-MRF has one for each cue, and each cue is a level of its hierarchy.

| Stage                                                     | File                         |
| --------------------------------------------------------- | ---------------------------- |
| 1. The kernel's distance (eq. 8)                          | `../vector/distance.py`      |
| 2. The energies (eq. 7, 16 and 18 to 20)                  | `energy.py`                  |
| 3. Choosing one kernel's a, b and ρ by leave-one-out      | `kernel_search.py`           |
|    Its inner loop: the energies for all values of ρ       | `energy_grid.py`             |
| 4. Choosing the levels' ρs together, α and the energy     | `level_search.py`            |
| The estimators `SGMRF` and `USGMRF`                       | `sgmrf.py`, `model.py`       |

docs/methods/usgmrf.md describes the method.
"""

from coilbench.models.usgmrf.model import USGMRF

__all__ = ["USGMRF"]
