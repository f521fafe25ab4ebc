"""Asks Optuna what to try next, and tells it what came of that."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import optuna

from testbed.model.errors import BadInput, Location
from testbed.sweep.grid import Changes
from testbed.sweep.subject import Subject
from testbed.tune.ranges import Choices, Range
from testbed.tune.scores import Score

# Fixed, so that the trials do not depend on how many workers there are, or which is fastest.
_TRIALS_A_ROUND = 4
_RANDOM_TRIALS = 8
_MOST_DRAWS = 200
_GUIDED_DRAWS = 4  # The sampler can be sure of a place where nothing is valid.


def search(
    subject: Subject,
    ranges: Sequence[Range],
    trials: int,
    seed: int,
    run: Callable[[list[Changes]], list[Score]],
) -> Iterator[Score]:
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    # Its defaults keep a round's trials apart, and model the keys together.
    guided = optuna.samplers.TPESampler(seed=seed, n_startup_trials=_RANDOM_TRIALS)
    blind = optuna.samplers.RandomSampler(seed=seed ^ 1)
    samplers = [guided] * _GUIDED_DRAWS + [blind] * (_MOST_DRAWS - _GUIDED_DRAWS)
    study = optuna.create_study(sampler=guided)
    for done in range(0, trials, _TRIALS_A_ROUND):
        count = min(_TRIALS_A_ROUND, trials - done)
        asked = [_ask(study, samplers, subject, ranges) for _ in range(count)]
        for (trial, _), score in zip(asked, run([changes for _, changes in asked]), strict=True):
            trial.set_constraint("expectations", score.violation)
            study.tell(trial, score.cost)
            yield score


def _ask(
    study: optuna.Study,
    samplers: Sequence[optuna.samplers.BaseSampler],
    subject: Subject,
    ranges: Sequence[Range],
) -> tuple[optuna.Trial, Changes]:
    """A combination that is not valid, such as min above max, is drawn again and costs no trial."""
    for sampler in samplers:
        study.sampler = sampler
        trial = study.ask()
        changes = {own.key: _suggest(trial, own) for own in ranges}
        try:
            subject.prepare(changes)
        except BadInput as error:
            study.tell(trial, state=optuna.trial.TrialState.FAIL)
            reason = error
        else:
            return trial, changes
    message = (
        f"{_MOST_DRAWS} draws in a row were not valid, so narrow the ranges. The last:\n{reason}"
    )
    raise BadInput(message, Location("--range"))


def _suggest(trial: optuna.Trial, own: Range) -> Any:
    if isinstance(own, Choices):
        return own.ends[trial.suggest_categorical(own.key, range(len(own.ends)))]
    if own.is_whole:
        return trial.suggest_int(own.key, int(own.low), int(own.high), log=own.log)
    return own.value(trial.suggest_float(own.key, own.low, own.high, log=own.log))
