"""Searches for the best step size and τ, by forecast and by short runs."""
