"""`ipslt binarize`, as a script."""

import sys

from ipslt_fairseq.commands import main

if __name__ == "__main__":
    main(["binarize", *sys.argv[1:]])
