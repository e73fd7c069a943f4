"""Operator learning: DeepONet, kernel distances between distributions, and transfer."""

from pinnlib.metrics import relative_error
from pinnlib.operators.data import OperatorData, boundary_factor
from pinnlib.operators.deeponet import DeepONet
from pinnlib.operators.hybrid import Hybrid
from pinnlib.operators.inputs import interpolate
from pinnlib.operators.kernels import ceod, gaussian_kernel, median_bandwidth, mmd
from pinnlib.operators.methods import transfer
from pinnlib.operators.model import Operator
from pinnlib.operators.tl_deeponet import copy_and_freeze
from pinnlib.operators.training import train_operator

__all__ = [
    "DeepONet",
    "Hybrid",
    "Operator",
    "OperatorData",
    "boundary_factor",
    "ceod",
    "copy_and_freeze",
    "gaussian_kernel",
    "interpolate",
    "median_bandwidth",
    "mmd",
    "relative_error",
    "train_operator",
    "transfer",
]
