import sys

from streamlr.cli import main

sys.exit(main())
