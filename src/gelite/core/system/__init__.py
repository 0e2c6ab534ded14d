"""What any part needs of Python and of the machine."""
