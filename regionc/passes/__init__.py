"""From a graph to a program. `pipeline` lists the passes in order."""
