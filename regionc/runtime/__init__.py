"""Running a program: the executors, their threads and their memory."""
