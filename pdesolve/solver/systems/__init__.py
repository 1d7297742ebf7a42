"""The energy form for any `Model`: systems, fourth order, and nonlinear equations.

Functions are arrays (patches, fields, k, N) of coefficients, for k functions at once. See
docs/systems.md.
"""
