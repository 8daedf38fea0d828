"""``python -m gengm`` is the same as ``gengm``."""

from gengm.cli import main

if __name__ == "__main__":
    main()
