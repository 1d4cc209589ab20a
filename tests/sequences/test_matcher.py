import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline

from semma import EventLog, PatternMatcher
from semma.storage import load_state, save_state


def test_cross_validation_keeps_the_times_of_a_log():
    late = np.arange(40) % 2
    days = np.stack([np.zeros(40), 5 + 50 * late], axis=1).ravel()
    frame = pd.DataFrame({"id": np.repeat(np.arange(40), 2), "event": ["bill", "payment"] * 40})
    frame["time"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(days, unit="D")
    log = EventLog.from_frame(frame, id="id", time="time", event="event")
    model = make_pipeline(PatternMatcher(top=1, constraints={"max_gap": "30d"}), LogisticRegression())
    assert cross_val_score(model, log, late, cv=2).tolist() == [1, 1]
    assert model.fit(log, late)[0].get_feature_names_out().tolist() == ["bill → payment (gaps up to 30d)"]


def test_given_patterns_survive_storage(tmp_path):
    save_state(PatternMatcher([["a", "b"], [("a", "b")]]).fit([]).to_state(), tmp_path / "matcher")
    matcher = PatternMatcher.from_state(load_state(tmp_path / "matcher"))
    assert matcher.transform([["a", "new", "b"], [("a", "b")]]).toarray().tolist() == [[1, 0], [0, 1]]
