"""Lifts groups of a model's nodes to math, and puts ops with that math in their place."""
