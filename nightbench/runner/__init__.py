"""Plans rows and supervises the workers that measure them."""
