"""Imports other tools' results, and exports ours.

An import goes: files -> parsed (tables of text) -> columns and measurements -> runs -> storing
"""
