"""`read_domain`."""

from pdesolve.geometry.meshfiles import read_domain

__all__ = ["read_domain"]
