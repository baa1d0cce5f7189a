"""Measures two versions side by side: compare and bisect."""
