"""Runs the checks on extracts for sources given as frames, with a model that has no ensemble."""

import re

import numpy as np

from portfolios import make_study
from semma import InputError, assess
from semma.data.streaming import scoring_batches
from semma.data.training import training_cases
from semma.model.inputs import Inputs
from semma.model.pipeline import Model
from semma.scoring.extract_checks import capture_extracts, check_extracts


class ExtractChecker:
    """`run_snapshot` is the path of the training sources' snapshot, and `digests` are theirs."""

    def __init__(self, directory, sources, settings):
        self.directory, self.settings = directory, settings
        study = make_study(directory, **sources, **settings)
        train = training_cases(study).train
        profile = assess.Profile.of(train.inputs, train.events, ids=train.ids)
        self.model = Model(train.recipe, Inputs.from_dataset(train), None, [], 0.0, 0.0, profile, np.zeros(0))
        self.digests, self.run_snapshot = train.summary.digests, directory / "run.parquet"
        capture_extracts(self.model, scoring_batches(train.recipe, study)).save(self.run_snapshot)

    def check(self, sources, as_of=None, model=None, **options):
        model = model or self.model
        batches = scoring_batches(model.recipe, make_study(self.directory, **sources, **self.settings), as_of)
        return check_extracts(model, batches, **options)

    def list_findings(self, sources, as_of=None, **options):
        """Return the messages of the findings that refuse the list, by name."""
        try:
            self.check(sources, as_of, **options)
        except InputError as error:
            findings = dict(re.findall(r"\n  (\w+:.+?): (.*)", str(error)))
            assert findings, error
            return findings
        return {}

    def record_list(self, path, sources, as_of=None, **options):
        self.check(sources, as_of, **options).snapshot.save(path)
        return path
