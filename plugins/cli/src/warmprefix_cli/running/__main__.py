"""Apart from `child`, so that workers can import what it defines under its own name."""

from .child import main

if __name__ == "__main__":
    main()
