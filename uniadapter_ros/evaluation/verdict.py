"""The results in a few sentences."""

from collections.abc import Iterator, Mapping
from math import ceil, floor
from typing import Any

from uniadapter_ros.evaluation import noise
from uniadapter_ros.evaluation.advice import advice
from uniadapter_ros.evaluation.methods import BASELINE, judged_method
from uniadapter_ros.evaluation.wording import counted, groups_of, share, things
from uniadapter_ros.vocabulary.classes import UNKNOWN

_GRADES = {"Good": 90, "Fair": 70, "Poor": 0}  # the least accuracy of each, in percent
_NOTABLE_LOSS = 1.0  # points
_FINDINGS = {
    noise.HELPED: "Adapting helped, beyond the noise.",
    noise.HURT: "Adapting did harm, beyond the noise.",
    noise.UNCHANGED: "Adapting made no difference.",
    noise.WITHIN_NOISE: "Adapting made no clear difference: the change is within the noise.",
    noise.TOO_FEW: "Did adapting help? Too few to tell.",
}


def verdict(results: dict[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    """Each of the `findings` is a short `answer` and its `evidence`. `given` are the user's settings."""
    if not results["rows"]:
        findings = [_unscored(results), *_memory(results)]
        settings = None
    else:
        findings = [_accuracy(results), _adapting(results), *_memory(results), *_outside(results)]
        settings = advice(results, given)
    paragraphs = [{"answer": answer, "evidence": evidence} for answer, evidence in findings]
    return {"findings": paragraphs, "settings": settings}


def _own(results: dict[str, Any]) -> Any:
    """The figures of the configured adapter."""
    return results["methods"][results["adapter"]]


def _unscored(results: dict[str, Any]) -> tuple[str, str]:
    labels = _own(results)["labels"]
    total = sum(labels.values())
    if not total:
        return "No objects were found.", "Check id_field, or switch on segment for a raw scene."
    named = f"{share(total - labels.get(UNKNOWN, 0), total)} of the {things(results)} got a name."
    if results["confusion"]:
        answer = "None of the true names is among your classes, so accuracy cannot be measured."
        return answer, f"{named} Set classes to the names that the truth uses."
    answer = "Without truth, neither accuracy nor the gain from adapting can be measured."
    return answer, f"{named} Correct the label column of predictions.csv, and give that file as --truth."


def _accuracy(results: dict[str, Any]) -> tuple[str, str]:
    overall = _own(results)["overall"]
    accuracy = 100 * overall["right"] / overall["answers"]
    grade = next(name for name, least in _GRADES.items() if accuracy >= least)
    figure = share(overall["right"], overall["answers"])
    answer = f"{grade} on this data: {figure} of the {things(results)} are right."
    sample = groups_of(results, overall["groups"])
    if overall["interval"]:
        low, high = overall["interval"]
        evidence = f"That rests on {sample}; on more data like this, expect {floor(low)} to {ceil(high)}%."
    else:
        evidence = f"That rests on only {sample}, too few to say how it does on others."
    mistakes = (each for each in results["confusion"] if each["truth"] not in (None, each["label"]))
    if commonest := next(mistakes, None):
        times = counted(commonest["count"], "time")
        evidence += (
            f" The commonest mistake is '{commonest['truth']}' called '{commonest['label']}', {times}."
        )
    return answer, evidence


def _adapting(results: dict[str, Any]) -> tuple[str, str]:
    method = judged_method(list(results["methods"]))
    if method is None:
        return "Adapting was not tried.", "Add --methods robust to compare."
    facts = results["methods"][method]
    comparison = facts["over_none"]
    adapted = facts["overall"]
    plain = results["methods"][BASELINE]["overall"]
    change = f"{comparison['change']:+.1f} points"
    if comparison["interval"] and comparison["finding"] not in (noise.TOO_FEW, noise.UNCHANGED):
        low, high = comparison["interval"]
        change += f" (95% interval {low:+.1f} to {high:+.1f})"
    evidence = (
        f"With the adapter {method}, {share(adapted['right'], adapted['answers'])} are right, and without "
        f"adapting {share(plain['right'], plain['answers'])}: {change}. "
        f"Of {groups_of(results, adapted['groups'])}, {comparison['groups_better']:,} did better and "
        f"{comparison['groups_worse']:,} worse."
    )
    if comparison["finding"] == noise.TOO_FEW:
        evidence += f" It takes {noise.LEAST_GROUPS} or more, of which {noise.LEAST_CHANGED} change, to tell."
    rows = [row for row in results["rows"] if row["method"] == method]
    worst = min(rows, key=lambda row: row["change"])
    if len(rows) > 1 and worst["change"] <= -_NOTABLE_LOSS:
        evidence += f" It did worst on {worst['condition']}, {worst['order']}: {worst['change']:+.1f} points."
    return _FINDINGS[comparison["finding"]], evidence


def _memory(results: dict[str, Any]) -> Iterator[tuple[str, str]]:
    objects = _own(results)["physical_objects"]
    remembered = _own(results)["remembered"]
    if objects is None:
        if remembered:
            answer = f"It remembered {counted(sum(remembered.values()), 'object')}."
            yield answer, "To check that count and their ids, the truth must say which object is which."
        return
    answer = f"It saw {counted(objects['count'], 'physical object')}"
    if remembered is not None:
        answer += f" and remembered {objects['remembered']:,}"
    evidence = f"An object had {objects['ids_an_object']:.2f} ids on average."
    if objects["ids_on_several"]:
        evidence += f" {share(objects['ids_on_several'], objects['ids'])} of the ids were on several objects."
    if objects["returns"]:
        recognised = share(objects["returns_recognised"], objects["returns"])
        evidence += f" On coming back into view, {recognised} got an earlier id back."
    if objects["scored"]:
        evidence += f" In the end, {share(objects['right'], objects['scored'])} had the right name."
    yield f"{answer}.", evidence


def _outside(results: dict[str, Any]) -> Iterator[tuple[str, str]]:
    if outside := _own(results)["outside_vocabulary"]:
        rejected = share(outside["rejected_count"], outside["count"])
        evidence = (
            f"They do not count towards accuracy. {rejected} of those {things(results)} were 'unknown'."
        )
        yield "Some objects belong to none of your classes.", evidence
