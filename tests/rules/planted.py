"""Simulated sequences with known causes."""

import numpy as np
import pandas as pd

from semma import EventLog

EVENTS = ["REMINDER", "PAYMENT", "MOVE", "HANDSET", "LOGIN", "CALL", "BILL", "ROAMING"]
OBSERVED = pd.Timestamp("2025-06-30")


def unpaid(sequence):
    return [event for event in sequence if event in ("REMINDER", "PAYMENT")][-1:] == ["REMINDER"]


def moved_then_bought(sequence):
    return "MOVE" in sequence and "HANDSET" in sequence[sequence.index("MOVE") :]


def both_causes(sequence):
    return -3 + 2.5 * unpaid(sequence) + 2 * moved_then_bought(sequence)


def customers(size, log_odds=both_causes, seed=0):
    """Sequences, labels and true probabilities."""
    random = np.random.default_rng(seed)
    drawn = np.array(EVENTS)[random.integers(len(EVENTS), size=(size, 12))].tolist()
    sequences = [row[:length] for row, length in zip(drawn, random.integers(2, 12, size), strict=True)]
    risk = 1 / (1 + np.exp(-np.array([log_odds(one) for one in sequences], float)))
    return sequences, (random.random(size) < risk).astype(int), risk


def dated(histories):
    """A log from one {event: days before observation} for each customer."""
    rows = [
        (customer, OBSERVED - pd.Timedelta(days=int(age)), event)
        for customer, history in enumerate(histories)
        for event, age in history.items()
    ]
    frame = pd.DataFrame(rows, columns=["id", "time", "event"])
    return EventLog.from_frame(
        frame, id="id", time="time", event="event", ids=range(len(histories)), until=OBSERVED
    )


def reminded(size, seed=0):
    """Most answer a reminder within 8 to 14 days. Those who never will are the debtors."""
    random = np.random.default_rng(seed)
    histories, y = [], random.random(size) < 0.15
    for debtor in y:
        age, delay = random.integers(0, 100), random.integers(8, 15)
        history = {"BILL": 120}
        if debtor or random.random() < 0.7:
            history |= {"REMINDER": age} | ({} if debtor else {"PAYMENT": age - delay})
        else:
            history["PAYMENT" if random.random() < 0.5 else "CALL"] = age
        histories.append(history | ({"PAYMENT": 110} if debtor and random.random() < 0.5 else {}))
    return dated(histories), y.astype(int)
