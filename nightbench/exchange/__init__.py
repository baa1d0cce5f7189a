"""Imports other tools' results, and exports ours.

An import goes: formats -> parsed (tables of text) -> pivot -> columns and measurements -> runs -> storing
"""
