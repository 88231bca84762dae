import sys

from kdsl.runtime.cli import main

if __name__ == "__main__":
    sys.exit(main())
