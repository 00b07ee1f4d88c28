"""What the report says first, in words that claim no more than was measured."""

from dataclasses import dataclass

import numpy as np

from fewsense.model import Model
from fewsense.priors.residuals import Riesz
from fewsense.report.trial import Trial

# The shares of values inside the 95% interval at which the verdict changes.
TOO_NARROW, HELD, TOO_WIDE = 0.80, 0.90, 0.99
# A test error this many times the promised one is worth a warning.
BROKEN_PROMISE = 1.3
FEW_SAMPLES = 10


@dataclass(frozen=True)
class Finding:
    """A question, its short answer and the reason. `tone` is "good", "doubt", "bad" or ""."""

    question: str
    answer: str
    reason: str
    tone: str = ""


def figure(value: float) -> str:
    """Return a number to three digits, or a dash if there is none."""
    if not np.isfinite(value):
        return "–"
    return f"{float(f'{value:.3g}'):,.0f}" if 1e3 <= abs(value) < 1e7 else f"{value:.3g}"


def percent(share: float) -> str:
    """Return a share as a percentage of two digits or more."""
    if not np.isfinite(share):
        return "–"
    return f"{share:,.0%}" if share >= 0.0995 else f"{100 * share:.2g}%"


def findings(model: Model, trial: Trial | None) -> list[Finding]:
    """Return the answers on the error, the test, the error bars and, for PBDW, the stability."""
    found = [_expected(model), _tested(model, trial), _bars(model, trial)]
    if isinstance(model.estimator.prior.residual, Riesz):
        found.append(_stability(model))
    return found


def _expected(model: Model) -> Finding:
    validation, question = model.validation, "Error to expect"
    if validation is None:
        return Finding(question, "Not estimated", "This model was not cross-validated.", "doubt")
    space, amount = model.estimator.sensors.space, ""
    if space.components == 1:
        rmse = validation.error * np.sqrt(validation.spread / space.weights.sum())
        amount = f"About {_amount(rmse, model.layout.units[0])}, as a root mean square. "
    reason = f"{amount}From examples held out of the fit; new fields must be like them."
    return Finding(question, percent(validation.error), reason, "bad" * (validation.error >= 1))


def _tested(model: Model, trial: Trial | None) -> Finding:
    question = "Error in the test"
    if trial is None:
        return Finding(question, "Not tested", "No test fields were given.", "doubt")
    if trial.is_training:
        return Finding(question, "Not tested", "The test fields are the examples.", "doubt")
    names = model.layout.components if len(trial.scores) > 1 else ("",)
    parts = zip(names, trial.scores.rmse, model.layout.units, strict=True)
    amounts = [f"{name} {_amount(rmse, unit)}".strip() for name, rmse, unit in parts]
    count = trial.truth.samples
    reason = f"Over {count:,} field{'s' * (count > 1)}, rebuilt from noisy readings."
    if trial.left_out:
        reason += f" Left out: {trial.left_out:,} more, which the model was fitted on."
    if len(amounts) <= 4:
        reason = f"That is {', '.join(amounts)}. {reason}"
    tone = "bad" if trial.error >= 1 else "doubt" * _promise_broken(model, trial)
    return Finding(question, percent(trial.error), reason, tone)


def _bars(model: Model, trial: Trial | None) -> Finding:
    question = "Error bars"
    if not model.estimator.prior.statistical:
        return Finding(question, "None", "This estimator gives no standard deviation.", "doubt")
    if trial is None or trial.is_training or trial.scores.coverage.isna().all():
        made = "neither calibrated nor" if model.validation is None else "calibrated, but not"
        return Finding(question, "Not checked", f"They are {made} tried on new fields.", "doubt")
    coverage = trial.scores.coverage.dropna()
    least = float(coverage.min())
    which = f" of {coverage.idxmin()}, the worst variable," if len(coverage) > 1 else ""
    reason = f"{least:.1%} of the true values{which} lay inside the 95% interval."
    if least < TOO_NARROW:
        return Finding(question, "Did not hold", reason, "bad")
    if least < HELD:
        return Finding(question, "Too narrow", reason, "doubt")
    wide = " They are wider than they need be." * (least >= TOO_WIDE)
    return Finding(question, "Held", reason + wide, "good")


def _stability(model: Model) -> Finding:
    beta, modes = model.placement.beta, len(model.placement.basis)
    stated = f"For {modes} modes, in the {model.estimator.sensors.space.norm} norm. "
    if not beta:
        return Finding("Stability", "β = 0", stated + "The sensors miss a mode.", "bad")
    bound = (
        f"Interpolating noise-free readings errs by at most {figure(1 / beta)} times the "
        "field's distance from those modes."
    )
    return Finding("Stability", f"β = {figure(beta)}", stated + bound)


def cautions(model: Model, trial: Trial | None) -> list[str]:
    """Return what should stop a reader from taking the answers at face value."""
    if trial is None:
        if model.validation is not None:
            return []
        return ["Nothing here says how accurate this model is. Test it on new fields first."]
    if trial.is_training:
        return [
            "The test fields are not new: they are the examples, and their errors flatter the "
            "model. Test on fields that it was not fitted on."
        ]
    count, unfamiliar = trial.truth.samples, int(trial.estimate.unfamiliar.sum())
    said = []
    if trial.error >= 1:
        said.append("In the test the model did no better than the mean field, without sensors.")
    if _promise_broken(model, trial):
        said.append(
            f"The error in the test is {trial.error / (model.expected_error or np.nan):.2g} times "
            "the one expected. Plan with the larger, and see that the examples cover such fields."
        )
    if unfamiliar > 0.1 * count:
        said.append(f"{unfamiliar} of the {count} test fields gave readings unlike the examples'.")
    if count < FEW_SAMPLES:
        said.append(f"With only {count} test field{'s' * (count > 1)}, the test is a rough one.")
    return said


def _promise_broken(model: Model, trial: Trial) -> bool:
    return bool(trial.error > BROKEN_PROMISE * (model.expected_error or np.inf))


def _amount(value: float, unit: str) -> str:
    return f"{figure(value)}\N{NO-BREAK SPACE}{unit}".strip()
