"""The checks behind `nightbench doctor`."""
