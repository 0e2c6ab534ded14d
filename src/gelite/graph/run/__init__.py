"""Planning and executing a program."""
