"""Fits AutoGluon to one task, in its own environment, and prints its predictions and CPU time as JSON.

Called by autogluon_tasks.py with: TRAIN TEST CRITERION
"""

import json
import os
import sys
import tempfile

import pandas as pd
from autogluon.tabular import TabularPredictor

METRICS = {
    "mse": "mean_squared_error",
    "mae": "mean_absolute_error",
    "mape": "mean_absolute_percentage_error",
    "log_loss": "log_loss",
}


def main(train, test, criterion):
    train, test = (pd.read_csv(path).drop(columns="id") for path in (train, test))
    classes = criterion == "log_loss"
    with tempfile.TemporaryDirectory() as folder:
        predictor = TabularPredictor(
            "y", "binary" if classes else "regression", METRICS[criterion], f"{folder}/model", verbosity=0
        )
        started = sum(os.times()[:4])
        predictor.fit(
            train,
            num_bag_folds=5,
            num_cpus=1,
            num_gpus=0,
            excluded_model_types=["NN_TORCH", "FASTAI", "CAT", "XGB"],
            ag_args_ensemble={"fold_fitting_strategy": "sequential_local"},
        )
        seconds = sum(os.times()[:4]) - started
        predicted = predictor.predict_proba(test)[1] if classes else predictor.predict(test)
        print(
            json.dumps(
                {"seconds": seconds, "models": predictor.model_names(), "predicted": predicted.tolist()}
            )
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
