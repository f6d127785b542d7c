"""The spin-glass models, SG-MRF and USG-MRF, with their energies and searches."""

from coilbench.models.usgmrf.model import USGMRF

__all__ = ["USGMRF"]
