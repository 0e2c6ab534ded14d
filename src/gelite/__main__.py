"""`python -m gelite`."""

from gelite.cli import main

if __name__ == "__main__":
    main()
