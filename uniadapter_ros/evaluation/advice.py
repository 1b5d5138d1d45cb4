"""The settings that the results speak for, as a parameter file."""

import json
from collections.abc import Mapping
from typing import Any

from uniadapter_ros.evaluation import noise
from uniadapter_ros.evaluation.methods import BASELINE, METHODS, judged_method
from uniadapter_ros.evaluation.wording import groups_of
from uniadapter_ros.settings import Settings

_LEAST_GROUPS = 20  # to which a temperature is fitted
_LEAST_WITH_MISTAKES = 5  # of those; with fewer, the fit only makes every answer sure
_LAUNCH = "ros2 launch uniadapter_ros adapter.launch.py params_file:=robot.yaml"


def advice(results: dict[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    """The user's own settings, with the adapter and the temperature changed only on good evidence."""
    settings = Settings().updated(given)
    values = {name: getattr(settings, name) for name in given}
    method, why_method = _method(results)
    values |= METHODS[method]
    reasons = [why_method]
    overall = results["methods"][method]["overall"]
    fitted = results["methods"][method]["fitted"]
    sample = groups_of(results, overall["groups"])
    if not fitted or overall["groups"] < _LEAST_GROUPS:
        reasons.append(f"Fitting the confidences takes more than {sample}.")
    elif overall["groups_with_mistakes"] < _LEAST_WITH_MISTAKES:
        reasons.append("There are too few mistakes to fit the confidences to.")
    else:
        values["temperature"] = fitted["temperature"]
        reasons.append("The temperature makes confidences match accuracy, for this data and these classes.")
        reasons.append(_threshold(fitted))
    if not results["frames"] and "classes" not in given:
        reasons.append("Add your classes: these figures are not for the node's default ones.")
    lines = [f"    {name}: {_as_yaml(value)}" for name, value in values.items()]
    return {
        "parameter_file": "\n".join(["/**:", "  ros__parameters:", *lines]),
        "launch": _LAUNCH,
        "reasons": reasons,
    }


def _method(results: dict[str, Any]) -> tuple[str, str]:
    """Only the one that the verdict judges can win: the best of many is often best by luck."""
    configured = results["adapter"]
    judged = judged_method(list(results["methods"]))
    if judged is not None:
        finding = results["methods"][judged]["over_none"]["finding"]
        if finding == noise.HELPED:
            return judged, f"The adapter is {judged}, since it helped."
        if finding == noise.HURT:
            return BASELINE, "Adapting is off, since it did harm."
    return configured, f"The adapter stays {configured}: nothing here speaks for a change."


def _threshold(fitted: dict[str, Any]) -> str:
    goal = f"{fitted['precision']:.0%} of the names right"
    if fitted["min_confidence"] is None:
        return f"No min_confidence gets {goal}."
    if fitted["coverage"] == 1:
        return f"No min_confidence is needed to get {goal}."
    return (
        f"If a wrong name is worse than none, also set min_confidence: {fitted['min_confidence']}. "
        f"On this data that gets {goal}, and calls {1 - fitted['coverage']:.0%} of the objects unknown."
    )


def _as_yaml(value: object) -> str:
    """JSON is YAML in which every text is quoted. ROS cannot read an empty list, so that is an empty text."""
    return json.dumps("" if value == () else value, ensure_ascii=False)
