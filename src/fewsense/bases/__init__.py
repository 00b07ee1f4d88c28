"""Ways to make a basis for the fields."""

from fewsense.bases.basis import Basis
from fewsense.bases.elm import autoencoder, elm
from fewsense.bases.pod import pod
from fewsense.bases.radial import rbf
from fewsense.bases.statistics import learned
from fewsense.bases.transforms import cosine, fourier, wavelet

__all__ = ["Basis", "autoencoder", "cosine", "elm", "fourier", "learned", "pod", "rbf", "wavelet"]
