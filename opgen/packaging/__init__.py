"""Makes a wheel of a built package."""
