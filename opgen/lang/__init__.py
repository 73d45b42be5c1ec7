"""`compute` text, checked into a typed graph over named axes."""
