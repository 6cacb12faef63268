"""What ties the layers together: compile, the runnable Plan, jit and verify."""
