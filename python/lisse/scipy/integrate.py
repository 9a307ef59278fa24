"""Integrals of sampled functions."""

from lisse._core.numpy import trapezoid as trapezoid
