"""Run by rules_speed.py in the environment that has imodels: python rules_peer.py FOLD.npz"""

import json
import sys
import time

import numpy as np
from imodels import RuleFitClassifier

fold = np.load(sys.argv[1])
started = time.process_time()
model = RuleFitClassifier(max_rules=30, random_state=0).fit(fold["train"], fold["y"])
seconds = time.process_time() - started
print(json.dumps({"seconds": seconds, "predicted": model.predict_proba(fold["test"])[:, 1].tolist()}))
