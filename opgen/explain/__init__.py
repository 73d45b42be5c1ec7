"""Tells a person how an op is compiled."""
