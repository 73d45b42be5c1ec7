"""Tells whether models that were made for one version of the specs still work with another."""
