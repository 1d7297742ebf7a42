"""Eigenvalues and modes."""
