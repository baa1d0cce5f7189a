"""A matrix product fused with a scaled addition: `fused_addmm`."""
