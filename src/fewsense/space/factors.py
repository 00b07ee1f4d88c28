"""The sparse factors of an inner product's matrix."""

from typing import Any

import numpy as np
from scipy import sparse

from fewsense.arrays import EPSILON, Mask, Matrix
from fewsense.errors import FewsenseError


def factorised(matrix: sparse.csr_array, free: Mask) -> Any:
    """Return the sparse factors of a matrix, with the points that are not free decoupled."""
    from scipy.sparse.linalg import splu

    if not free.all():
        keep = sparse.diags_array(free.astype(float))
        matrix = keep @ matrix @ keep + sparse.diags_array((~free).astype(float))
    try:
        factor = splu(
            sparse.csc_array(matrix),
            permc_spec="MMD_AT_PLUS_A",
            diag_pivot_thresh=0.0,
            options={"SymmetricMode": True},
        )
        # Without row exchanges, the pivots have the signs of the eigenvalues.
        pivots = factor.U.diagonal()[factor.perm_c]
        least = 100 * EPSILON * np.sqrt(len(free)) * np.abs(matrix.diagonal())
        if np.array_equal(factor.perm_r, factor.perm_c) and (pivots > least).all():
            return factor
    except RuntimeError:  # exactly singular
        pass
    raise FewsenseError(
        "The inner-product matrix is not positive definite. A bare stiffness matrix is "
        "singular: add the mass matrix, or name the Dirichlet nodes with fixed=."
    )


def root_times(factor: Any, columns: Matrix) -> Matrix:
    """Return R @ columns with R Rᵀ = G: in the factors' order G is Uᵀ diag(U)⁻¹ U."""
    upper = factor.U
    return (upper.T @ (columns / np.sqrt(upper.diagonal())[:, None]))[factor.perm_c]
