"""How sure a figure is, where a model's error comes from, and how much averaging can remove."""

from .correlation import MemberCorrelation, member_correlation
from .decomposition import BiasVariance, bias_variance
from .resampling import BootstrapEstimate, bootstrap

__all__ = [
    "BiasVariance",
    "BootstrapEstimate",
    "MemberCorrelation",
    "bias_variance",
    "bootstrap",
    "member_correlation",
]
