"""A bag's frames, each with its objects and their truth."""

import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import NamedTuple

from tqdm import tqdm

from uniadapter_ros.errors import CloudError
from uniadapter_ros.evaluation.options import Options
from uniadapter_ros.evaluation.outcome import Outcome
from uniadapter_ros.evaluation.truth import Annotation, Truth
from uniadapter_ros.inputs.bags import Bag, Moment
from uniadapter_ros.inputs.frames import Frame
from uniadapter_ros.inputs.topics import Topics, lead_of
from uniadapter_ros.inputs.transforms import TransformTree
from uniadapter_ros.objects.scene import Scene, find_objects
from uniadapter_ros.settings import Settings


class AnnotatedFrame(NamedTuple):
    number: int
    time: int  # nanoseconds, on the recorder's clock
    scene: Scene
    annotations: list[Annotation]


@dataclass(frozen=True)
class BagFrames:
    """Refused clouds and other problems are noted in `outcome`."""

    bag: Bag
    topics: Topics
    tree: TransformTree
    truth: Truth | None
    settings: Settings
    options: Options
    outcome: Outcome

    def __iter__(self) -> Iterator[AnnotatedFrame]:
        topic = self.topics[lead_of(self.topics)]
        moments = islice(self.bag.moments(self.topics, self.settings), self.options.limit)
        total = self.bag.counts[topic]
        with tqdm(total=total, desc=topic, unit=" messages", leave=False, disable=None) as progress:
            for number, moment in enumerate(moments):
                progress.update(len(moment.clouds))
                began = time.perf_counter()
                scene = self._scene(moment)
                if scene is None:
                    continue
                self.outcome.preparing.add(time.perf_counter() - began)
                self.outcome.frames += 1
                if warning := scene.warning or scene.frame.warning:
                    self.outcome.note(warning)
                recorded = moment.clouds[0].time
                yield AnnotatedFrame(number, recorded, scene, self._annotations(number, recorded, scene))
        self.outcome.problems.update(self.bag.problems)

    def _scene(self, moment: Moment) -> Scene | None:
        frame, errors = moment.read(self.tree, self.settings, self.options.truth_field)
        scene = None
        try:
            if frame:
                scene = find_objects(self._with_instances(frame, moment), self.settings)
        except CloudError as error:
            errors.append(error)
        for refusal in errors:
            self.outcome.refused += 1
            self.outcome.note(f"cloud refused: {refusal}")
        return scene

    def _with_instances(self, frame: Frame, moment: Moment) -> Frame:
        """The instance field is read as the class field is, in a pass of its own."""
        field = self.options.instance_field
        if not field:
            return frame
        numbered, errors = replace(moment, transforms=[]).read(self.tree, self.settings, field)
        if numbered is None or len(numbered.clouds) != len(frame.clouds):
            raise errors[0] if errors else CloudError(f"only some clouds with '{field}' have a class field")
        pairs = zip(frame.clouds, numbered.clouds, strict=True)
        return replace(frame, clouds=[replace(cloud, instances=other.truth) for cloud, other in pairs])

    def _annotations(self, number: int, recorded: int, scene: Scene) -> list[Annotation]:
        if self.truth is None:
            return [Annotation()] * len(scene.objects)
        annotations = self.truth.annotate(number, recorded, scene)
        if any(name and name.isdecimal() and not self.outcome.listed(name) for name, _ in annotations):
            self.outcome.note("the truth holds class numbers that have no name: give them with --label-names")
        return annotations
