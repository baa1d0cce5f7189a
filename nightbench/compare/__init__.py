"""Measures two versions side by side: compare, rematch and bisect."""
