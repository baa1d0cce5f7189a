"""Records what a call runs on the GPU, down to the machine code."""
