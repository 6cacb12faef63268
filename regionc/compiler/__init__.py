"""The passes from a graph to a program, one file a pass. `pipeline` runs them in order."""
