"""Three elementwise steps in one pass: `scale_bias_relu`."""
