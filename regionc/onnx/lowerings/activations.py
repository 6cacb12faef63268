"""ONNX's activation functions, in forms that neither overflow nor cancel."""

from math import pi, sqrt
from typing import Any

import numpy as np

from regionc.graph.arguments import one_of
from regionc.graph.graph import apply
from regionc.graph.tensor import Tensor
from regionc.onnx.lowering import NotLoweredError, Placement, Site, lowers
from regionc.onnx.lowerings.shapes import broadcastable
from regionc.ops.special import Erf


@lowers("LeakyRelu", placement=Placement.OPTIONAL)
def leaky_relu(site: Site) -> Any:
    x = site.widened(0)
    return site.narrowed(np.where(x < 0, x * site.number("alpha", 0.01, x.dtype), x))


@lowers("PRelu", placement=Placement.OPTIONAL)
def parametric_relu(site: Site) -> Any:
    x, slope = site.all_widened()
    return site.narrowed(np.where(x < 0, x * broadcastable(slope, x.shape), x))


@lowers("ThresholdedRelu", placement=Placement.OPTIONAL)
def thresholded_relu(site: Site) -> Any:
    x = site.arithmetic(0)
    return np.where(x > site.number("alpha", 1, np.dtype(np.float32)), x, 0)


@lowers("Shrink", placement=Placement.OPTIONAL)
def shrink(site: Site) -> Any:
    site.real(0)  # the specification does not say how an integer's result is rounded
    x, single = site.tensor(), np.dtype(np.float32)
    bound, bias = site.number("lambd", 0.5, single), site.number("bias", 0, single)
    return site.narrowed(np.where(x < -bound, x + bias, np.where(x > bound, x - bias, 0)))


@lowers("Elu", placement=Placement.OPTIONAL)
def elu(site: Site) -> Any:
    x = site.real(0)
    return site.narrowed(np.where(x < 0, site.number("alpha", 1, x.dtype) * np.expm1(x), x))


@lowers("Selu", placement=Placement.OPTIONAL)
def selu(site: Site) -> Any:
    x = site.real(0)
    alpha, gamma = site.number("alpha", 1.6732632, x.dtype), site.number("gamma", 1.050701, x.dtype)
    return site.narrowed(gamma * np.where(x > 0, x, alpha * np.expm1(x)))


@lowers("Celu", placement=Placement.OPTIONAL)
def celu(site: Site) -> Any:
    x = site.real(0)
    alpha = site.number("alpha", 1, x.dtype)
    return site.narrowed(np.where(x < 0, alpha * np.expm1(x / alpha), x))


@lowers("HardSigmoid", placement=Placement.OPTIONAL)
def hard_sigmoid(site: Site) -> Any:
    x = site.real(0)
    return site.narrowed((x * site.number("alpha", 0.2, x.dtype) + site.number("beta", 0.5, x.dtype)).clip(0, 1))


@lowers("HardSwish", placement=Placement.OPTIONAL)
def hard_swish(site: Site) -> Any:
    x = site.real(0)
    return site.narrowed(x * (x * (1 / 6) + 0.5).clip(0, 1))


@lowers("Softsign", placement=Placement.OPTIONAL)
def softsign(site: Site) -> Any:
    x = site.real(0)
    return site.narrowed(x / (1 + np.absolute(x)))


@lowers("Softplus", placement=Placement.OPTIONAL)
def softplus(site: Site) -> Any:
    return site.narrowed(_softplus(site.real(0)))


@lowers("Mish", placement=Placement.OPTIONAL)
def mish(site: Site) -> Any:
    x = site.real(0)
    return site.narrowed(x * np.tanh(_softplus(x)))


def _softplus(x: Tensor) -> Any:
    return np.maximum(x, 0) + np.log1p(np.exp(-np.absolute(x)))


@lowers("Erf", placement=Placement.OPTIONAL)
def erf(site: Site) -> Any:
    return site.narrowed(_erf(site.widened(0)))


@lowers("Gelu", placement=Placement.OPTIONAL)
def gelu(site: Site) -> Any:
    x = site.widened(0)
    if one_of(site.attribute("approximate", "none"), "approximate", ["none", "tanh"]) == "tanh":
        return site.narrowed(0.5 * x * (1 + np.tanh(sqrt(2 / pi) * (x + 0.044715 * x * x * x))))
    return site.narrowed(0.5 * x * (1 + _erf(x * sqrt(0.5))))


def _erf(x: Tensor) -> Tensor:
    if x.dtype != np.float32:
        raise NotLoweredError(f"regionc has no error function in {x.dtype}")
    return apply(Erf(), x)
