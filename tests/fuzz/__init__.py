"""Random programs, run in every form and compared with a naive interpreter: `python -m fuzz --count N --seed S`."""
