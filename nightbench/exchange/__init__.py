"""Imports other tools' results, and exports ours.

An import goes: files -> parsed (tables of text) -> pivot -> columns and measurements -> runs -> storing
"""
