"""Domains from CAD files, with their exact curves and surfaces."""
