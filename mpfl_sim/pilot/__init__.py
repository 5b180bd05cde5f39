"""The pilot, which times a real network.

`script` joins these modules into one file for machines without mpfl-sim. So they use only the standard library of
Python 3.8, import each other only by `from mpfl_sim.pilot.X import ...`, and share one namespace.
"""
