"""The functions of NumPy that a plan may name, and the parameters that it may give them.

Each only computes. None has a parameter here that writes, names a file or takes code.
"""

from typing import NamedTuple


class Parameters(NamedTuple):
    positional: tuple[str, ...]
    """They are required, and may be tensors."""
    optional: tuple[str, ...]
    """They may be tensors too."""
    fixed: tuple[str, ...]
    """Their values may decide a result's shape, so they are never tensors."""

    @property
    def names(self) -> tuple[str, ...]:
        return *self.positional, *self.optional, *self.fixed


def _each(functions: str, positional: str, fixed: str = "", *, optional: str = "") -> dict[str, Parameters]:
    parameters = Parameters(tuple(positional.split()), tuple(optional.split()), tuple(fixed.split()))
    return dict.fromkeys(functions.split(), parameters)


def _methods(method: str) -> str:
    return " ".join(f"{ufunc}.{method}" for ufunc in _FOLDING.split())


_FOLDING = """add subtract multiply divide minimum maximum fmin fmax logaddexp hypot gcd lcm
    logical_and logical_or logical_xor bitwise_and bitwise_or bitwise_xor"""

UFUNCS = {
    **_each("frexp modf spacing bitwise_count reciprocal sign rint absolute", "x", "dtype"),
    **_each("sqrt exp exp2 expm1 log log2 log10 log1p", "x", "dtype"),
    **_each("sin cos tan arcsin arccos arctan sinh cosh tanh arcsinh arccosh arctanh", "x", "dtype"),
    **_each("gcd lcm nextafter ldexp heaviside logaddexp logaddexp2", "x1 x2", "dtype"),
    **_each("divide power float_power minimum maximum", "x1 x2", "dtype"),
}
FUNCTIONS: dict[str, Parameters] = {
    **UFUNCS,
    **_each(_methods("accumulate"), "array", "axis dtype"),
    **_each(_methods("reduce"), "array", "axis dtype keepdims", optional="initial where"),
    **_each("add.reduceat multiply.reduceat minimum.reduceat maximum.reduceat", "array indices", "axis dtype"),
    # Fourier transforms
    **_each("fft.fft fft.ifft fft.rfft fft.irfft fft.hfft fft.ihfft", "a", "n axis norm"),
    **_each("fft.fft2 fft.ifft2 fft.rfft2 fft.irfft2 fft.fftn fft.ifftn fft.rfftn fft.irfftn", "a", "s axes norm"),
    # Linear algebra
    **_each("matmul", "x1 x2", "dtype"),
    **_each("vdot", "a b"),
    **_each("linalg.inv linalg.det linalg.slogdet linalg.eig linalg.eigvals", "a"),
    **_each("linalg.svdvals", "x"),
    **_each("linalg.solve", "a b"),
    **_each("linalg.lstsq", "a b", optional="rcond"),
    **_each("linalg.cholesky", "a", "upper"),
    **_each("linalg.eigh linalg.eigvalsh", "a", "UPLO"),
    **_each("linalg.svd", "a", "full_matrices compute_uv hermitian"),
    **_each("linalg.qr", "a", "mode"),
    **_each("linalg.pinv", "a", "hermitian", optional="rcond rtol"),
    **_each("linalg.matrix_rank", "A", "hermitian", optional="tol rtol"),
    **_each("linalg.matrix_power", "a", "n"),
    **_each("linalg.cond", "x", "p"),
    **_each("linalg.norm linalg.vector_norm", "x", "ord axis keepdims"),
    **_each("linalg.matrix_norm", "x", "ord keepdims"),
    **_each("linalg.tensorinv", "a", "ind"),
    **_each("linalg.tensorsolve", "a b", "axes"),
    # Order
    **_each("sort argsort", "a", "axis kind order stable"),
    **_each("partition argpartition", "a kth", "axis kind order"),
    **_each("lexsort", "keys", "axis"),
    **_each("sort_complex", "a"),
    **_each("median nanmedian", "a", "axis keepdims"),
    **_each("percentile quantile nanpercentile nanquantile", "a q", "axis method keepdims", optional="weights"),
    **_each("argmax argmin nanargmax nanargmin", "a", "axis keepdims"),
    **_each("isin", "element test_elements", "assume_unique invert kind"),
    # Tables and counts
    **_each("searchsorted", "a v", "side", optional="sorter"),
    **_each("digitize", "x bins", "right"),
    **_each("interp", "x xp fp", optional="left right period"),
    **_each("histogram", "a", "density", optional="bins range weights"),
    **_each("histogram_bin_edges", "a", optional="bins range weights"),
    **_each("cov", "m", "rowvar bias ddof dtype", optional="y fweights aweights"),
    **_each("corrcoef", "x", "rowvar dtype", optional="y"),
    # Signals and polynomials
    **_each("convolve correlate", "a v", "mode"),
    **_each("unwrap", "p", "axis", optional="discont period"),
    **_each("i0", "x"),
    **_each("polyfit", "x y", "deg cov", optional="rcond w"),
    **_each("polyder", "p", "m"),
    **_each("polyint", "p", "m", optional="k"),
    **_each("polyadd polysub", "a1 a2"),
}
"""By their names within `numpy`."""
