"""Orthonormal transforms along the last axis of an array, with the coarsest function first."""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from fewsense.arrays import Array, Vector
from fewsense.errors import FewsenseError, optional
from fewsense.records import stored


class Transform(Protocol):
    """As many orthonormal functions on a line as it has points."""

    def analyse(self, values: Array) -> Array:
        """Return the coefficients of values."""

    def synthesise(self, coefficients: Array) -> Array:
        """Return the values of coefficients."""

    def frequencies(self, length: int) -> Vector:
        """Return about how many half waves each function has along the line."""


@stored("cosine")
@dataclass(frozen=True)
class Cosine:
    """cos(πk(i + ½) / n): the discrete cosine transform of type II."""

    def analyse(self, values: Array) -> Array:
        from scipy.fft import dct

        return dct(values, norm="ortho")

    def synthesise(self, coefficients: Array) -> Array:
        from scipy.fft import idct

        return idct(coefficients, norm="ortho")

    def frequencies(self, length: int) -> Vector:
        return np.arange(length, dtype=float)


@stored("fourier")
@dataclass(frozen=True)
class Fourier:
    """1, cos(2πi / n), sin(2πi / n), cos(4πi / n) and so on."""

    def analyse(self, values: Array) -> Array:
        length = values.shape[-1]
        spectrum = np.ascontiguousarray(np.fft.rfft(values, norm="ortho").conj())
        # The constant has no sine, and nor has the shortest wave of an even length.
        parts = np.delete(spectrum.view(np.float64), 1, axis=-1)[..., :length]
        return parts * _paired(length)

    def synthesise(self, coefficients: Array) -> Array:
        length = coefficients.shape[-1]
        parts = np.zeros((*coefficients.shape[:-1], 2 * (length // 2 + 1)))
        parts[..., 1 : length + 1] = coefficients / _paired(length)
        parts[..., 0], parts[..., 1] = parts[..., 1], 0.0
        return np.fft.irfft(parts.view(np.complex128).conj(), length, norm="ortho")

    def frequencies(self, length: int) -> Vector:
        return 2 * np.ceil(np.arange(length) / 2)


def _paired(length: int) -> Vector:
    """Return √2 for each function that stands for two complex ones, and 1 for the others."""
    factors = np.ones(length)
    factors[1 : length - (length + 1) % 2] = np.sqrt(2)
    return factors


@stored("wavelet")
@dataclass(frozen=True)
class Wavelet:
    """Periodic wavelets of every scale, down to a constant, on a line of any length.

    Wherever an odd number of values is to be halved, the last one becomes a detail of that scale.
    """

    name: str

    def __post_init__(self) -> None:
        names = _pywt().wavelist(kind="discrete")
        # The discrete Meyer wavelet is listed as orthogonal, but only comes near it.
        if self.name not in names or self.name == "dmey" or not self._filters.orthogonal:
            raise FewsenseError(
                f"{self.name!r} is not an orthogonal wavelet. Use 'haar' or one of PyWavelets' "
                "'db', 'sym' and 'coif' families, such as 'db4'."
            )

    @property
    def _filters(self) -> Any:
        return _pywt().Wavelet(self.name)

    def analyse(self, values: Array) -> Array:
        result, filters = np.array(values, order="C"), self._filters
        for length in _halvings(values.shape[-1]):
            _part_last(result[..., :length])
            even = result[..., : length - length % 2]
            even[:] = np.concatenate(_pywt().dwt(even, filters, "periodization"), axis=-1)
        return result

    def synthesise(self, coefficients: Array) -> Array:
        result, filters = np.array(coefficients, order="C"), self._filters
        for length in reversed(_halvings(coefficients.shape[-1])):
            even = result[..., : length - length % 2]
            even[:] = _pywt().idwt(*np.split(even, 2, axis=-1), filters, "periodization")
            _part_last(result[..., :length])
        return result

    def frequencies(self, length: int) -> Vector:
        frequencies = np.zeros(length)
        for scale in _halvings(length):
            frequencies[scale // 2 : scale] = scale // 2
        return frequencies


def _pywt() -> Any:
    return optional("pywt", "wavelets")


def _halvings(length: int) -> list[int]:
    return [length >> level for level in range(length.bit_length() - 1)]


def _part_last(values: Array) -> None:
    """Reflect an odd number of values in place, so that a constant leaves zero in the last.

    The reflection is its own inverse, and leaves wavelets alone, since they add up to zero.
    """
    length = values.shape[-1]
    if length % 2:
        normal = np.full(length, length**-0.5 - (length - 1) ** -0.5)
        normal[-1] = length**-0.5
        values -= (values @ normal)[..., None] * (2 * normal / (normal @ normal))
