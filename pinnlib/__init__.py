"""Dual-Balancing PINNs and TL-DeepONet, small enough to read."""

from pinnlib import problems, tasks
from pinnlib.balancing.base import Balancer
from pinnlib.balancing.methods import DualBalance, FixedWeights, GradientWeighting
from pinnlib.balancing.multitask import GradNorm, ReLoBRaLo
from pinnlib.balancing.pointwise import NTKWeighting, SelfAdaptive
from pinnlib.loading import load
from pinnlib.monitor import ConvergenceWarning, Status, recover
from pinnlib.operators import DeepONet, Hybrid, OperatorData, ceod, mmd, train_operator, transfer
from pinnlib.pinn.evaluate import evaluate
from pinnlib.pinn.fit import Fit
from pinnlib.pinn.problem.domains import Box, Points, Shape
from pinnlib.pinn.problem.integrals import Integral
from pinnlib.pinn.problem.meshes import read_mesh
from pinnlib.pinn.problem.observations import Observations
from pinnlib.pinn.problem.problem import Positive, Problem
from pinnlib.pinn.problem.shapes import Ball, Disc, Polygon
from pinnlib.pinn.problem.terms import Periodic, Term
from pinnlib.pinn.problem.unknown_fields import UnknownField
from pinnlib.pinn.solve.settings import SolverSettings
from pinnlib.pinn.solve.solve import solve
from pinnlib.pinn.train import train, train_many
from pinnlib.pinn.verdict.faults import Fault
from pinnlib.studies import results

__all__ = [
    "Box",
    "Disc",
    "Ball",
    "Polygon",
    "Shape",
    "read_mesh",
    "Points",
    "Term",
    "Periodic",
    "Integral",
    "Observations",
    "Problem",
    "Positive",
    "UnknownField",
    "Balancer",
    "FixedWeights",
    "GradientWeighting",
    "DualBalance",
    "NTKWeighting",
    "GradNorm",
    "ReLoBRaLo",
    "SelfAdaptive",
    "train",
    "train_many",
    "solve",
    "SolverSettings",
    "evaluate",
    "Fit",
    "Status",
    "Fault",
    "ConvergenceWarning",
    "recover",
    "load",
    "OperatorData",
    "DeepONet",
    "train_operator",
    "transfer",
    "Hybrid",
    "ceod",
    "mmd",
    "problems",
    "tasks",
    "results",
]
