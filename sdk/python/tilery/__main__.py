import sys

from tilery._cli.main import main

sys.exit(main())
