"""What the 16-bit matrix products share: TMA operands, tile shapes and the main loop."""
