"""Private. Stored results, and what is concluded from them."""
