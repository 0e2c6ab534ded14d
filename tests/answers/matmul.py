import mpmath
import numpy as np
import torch

from tests.answers import answer


def product(x1, x2, bias=None):
    """Of arrays, as PyTorch has no int4. Integers wrap when they are rounded to the output."""
    wide = x1.dtype if x1.dtype.kind == "f" else np.int64
    y = (torch.from_numpy(x1.astype(wide)) @ torch.from_numpy(x2.astype(wide))).numpy()
    return y if bias is None else y + bias


@answer("MatMul", "MatMulV2", arrays=True)
def mat_mul(x1, x2, bias, transpose_x1, transpose_x2):
    return product(x1.T if transpose_x1 else x1, x2.T if transpose_x2 else x2, bias)


@answer("BatchMatMul", "BatchMatMulV2", "internal.OnnxMatMul", arrays=True)
def batch_mat_mul(x1, x2, bias=None, adj_x1=False, adj_x2=False):
    x1, x2 = (x.swapaxes(-1, -2) if swap else x for x, swap in ((x1, adj_x1), (x2, adj_x2)))
    return product(x1, x2, bias)


@answer("TransposeBatchMatMul", "later.TransposeBatchMatMul", arrays=True)
def transpose_batch_mat_mul(x1, x2, bias, perm_x1, perm_x2, perm_y):
    def moved(x, perm):
        return np.moveaxis(x, perm, range(len(perm)))

    return moved(product(moved(x1, perm_x1), moved(x2, perm_x2), bias), perm_y)


@answer("Einsum")
def einsum(x, equation):
    return torch.einsum(equation, *x)


@answer("MatrixDeterminant", arrays=True)
@mpmath.workdps(40)
def determinant(x):
    """Exact, as another library's LU would add as much rounding as the reference has."""
    return np.array([float(mpmath.det(matrix.tolist())) for matrix in x])
