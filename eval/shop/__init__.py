"""A simulated shop, for experiments where no real log is at hand. Its figures are simulated."""

from .simulate import Shop, simulate

__all__ = ["Shop", "simulate"]
