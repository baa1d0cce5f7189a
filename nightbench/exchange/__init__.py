"""Other tools' results in, and ours out.

files -> captures of sheets (text, as the file has it) -> attempts (with the user's answers) -> the store
"""
