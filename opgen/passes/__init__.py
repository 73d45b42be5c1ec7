"""Each pass is a function from a version of a kernel to one or more. A target lists those that it runs."""
