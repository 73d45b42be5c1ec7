"""Derives an op's gradient as math, and cuts it into stages that are compiled like any other kernel."""
