"""How often the scorecard finds the demo's planted rules, and how often it adds rules on idle events.

python benchmarks/rules_planted.py
"""

import tempfile

import pandas as pd

from semma import SequenceRuleClassifier
from semma.data.training import training_cases
from semma.demo import PLANTED_RULES, write_demo
from semma.study.loading import load_study

IDLE = "APP_LOGIN|SUPPORT_CALL|ROAMING|DATA_ADD_ON|PLAN_CHANGE"


def measure(seed):
    with tempfile.TemporaryDirectory() as folder:
        train = training_cases(load_study(write_demo(folder, seed=seed))).train
    rules = SequenceRuleClassifier().fit(train.events, train.y).rules_["rule"]
    wanted = [
        ".*".join([*rule.events, *([f"no {rule.absent}"] if rule.absent else [])]) for rule in PLANTED_RULES
    ]
    return {
        "rules": len(rules),
        "planted ones found": sum(rules.str.match(text).any() for text in wanted),
        "on idle events": rules.str.contains(IDLE).sum(),
    }


if __name__ == "__main__":
    # The defaults were tuned on the first twenty seeds.
    for seeds in (range(20), range(20, 80)):
        print(
            pd.DataFrame(map(measure, seeds))
            .value_counts()
            .rename(f"of {len(seeds)} simulations")
            .reset_index()
        )
