"""What the generated modules of this package rest on. Nothing here is public."""
