"""Where the benchmarks find the public data sets, whose licences keep them out of the repository."""

import os
from pathlib import Path

DATA = Path(os.environ.get("SEMMA_DATA", Path(__file__).resolve().parents[2] / "shared" / "data"))
