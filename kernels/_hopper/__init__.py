"""What the Gluon kernels for Hopper share. Import it only where `Gpu.has_gluon` is set."""
