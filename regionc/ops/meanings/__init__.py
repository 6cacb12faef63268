"""What the public functions mean, in plain NumPy, from their arguments as the user gave them.

Verification compares each call with its meaning, so nothing here may use what a geometry computer uses: no table,
no permutation and no helper. The layer check enforces that. The arguments are known to be valid.

A meaning masks the elements that it does not judge, such as those at which rounding decides between two answers.
"""
