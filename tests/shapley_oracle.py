"""Shapley values the slow way: by adding a row's inputs, in random orders, to rows of the background."""

import numpy as np
import pandas as pd


def shapley_values(predict, rows, background, orders, seed=0):
    random, width = np.random.default_rng(seed), rows.shape[1]
    both = pd.concat([background.iloc[np.argsort(predict(background))], rows])
    values = np.zeros(rows.shape)
    for number in range(len(rows)):
        # Others are drawn evenly from low risk to high, which steadies the mean.
        others = ((np.arange(orders) + random.random(orders)) / orders * len(background)).astype(int)
        ranks = np.argsort(random.random((orders, width)), axis=1)
        steps = {}
        for place, name in enumerate(rows):
            is_added = ranks[:, place, None] < np.arange(width + 1)
            steps[name] = both[name].array.take(
                np.where(is_added, len(background) + number, others[:, None]).ravel()
            )
        gains = np.diff(predict(pd.DataFrame(steps)).reshape(orders, width + 1), axis=1)
        values[number] = np.take_along_axis(gains, ranks, 1).mean(axis=0)
    return pd.DataFrame(values, rows.index, rows.columns)
