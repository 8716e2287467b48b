import sys

from simtjit.cli import main

sys.exit(main())
