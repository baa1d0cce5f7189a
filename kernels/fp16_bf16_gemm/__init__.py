"""fp16 and bf16 matrix products: `matmul_nt`."""
