"""Seconds and bytes to equilibrium: a network simulator for Multiplayer Federated Learning."""

import lazy_loader

# The names in `__init__.pyi` are imported on first use, so that the command line starts quickly.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
