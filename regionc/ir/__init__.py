"""The one loop form: types, terms, nests, values, steps and the program, and the Target that they are made for."""
