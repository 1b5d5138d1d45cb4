"""The pipeline: clouds -> observations -> tracks -> an embedding per encoder -> evidence -> predictions."""

import copy
import logging
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from time import monotonic
from typing import Any, NamedTuple

import numpy as np

from uniadapter_ros.cache import file as cache_file
from uniadapter_ros.cache.contents import Contents
from uniadapter_ros.encoders import load_encoders
from uniadapter_ros.encoders.base import Encoder, probe_clouds
from uniadapter_ros.encoders.embedding import Embedding
from uniadapter_ros.errors import ModelError, NoSuchObject, SettingError
from uniadapter_ros.geometry.cloud import Cloud
from uniadapter_ros.geometry.pose import Pose
from uniadapter_ros.inputs.frames import Frame
from uniadapter_ros.memory.listing import Listing
from uniadapter_ros.memory.memory import ObjectMemory
from uniadapter_ros.objects.observation import Observation
from uniadapter_ros.objects.scene import Scene, find_objects, lone_object
from uniadapter_ros.prediction import Prediction
from uniadapter_ros.recognition.building import Plan, new_recognizer, next_recognizer, quickest_first
from uniadapter_ros.recognition.evidence import Sighting
from uniadapter_ros.recognition.examples import Example, Specimen, TaughtExamples
from uniadapter_ros.recognition.learned import Learned
from uniadapter_ros.recognition.recognizer import Recognizer
from uniadapter_ros.recognition.remembered import seen_by_lead
from uniadapter_ros.recognition.units import UnitWatch
from uniadapter_ros.settings import RULES, Settings
from uniadapter_ros.support.counters import Counters
from uniadapter_ros.tracking import schedule
from uniadapter_ros.tracking.backlog import Backlog
from uniadapter_ros.tracking.track import Track
from uniadapter_ros.tracking.tracker import Tracker
from uniadapter_ros.vocabulary.class_lists import parse_classes

_WHOLES = 4  # remembered objects that the lead encodes in a frame, with no `encode_budget`
_CHUNK = 256  # objects embedded at a time

_log = logging.getLogger(__name__)


class _State(NamedTuple):
    settings: Settings
    recognizer: Recognizer


class Classifier:
    """Names point clouds, and adapts as it goes. Takes any setting by keyword.

    One thread may classify while others teach, save, load, reset or update.
    """

    def __init__(
        self,
        encoder: str | Path | Encoder | Sequence[Encoder] | None = None,
        settings: Settings | None = None,
        **given: Any,
    ) -> None:
        """With encoders that are loaded already, `settings` stands in for the defaults."""
        if encoder is None or isinstance(encoder, str | Path):
            encoders, settings = load_encoders({"encoder": encoder, **given})
        else:
            encoders = [encoder] if isinstance(encoder, Encoder) else list(encoder)
            settings = (settings or Settings()).updated(given)
        self.fault = ""  # the last error of a slow encoder
        plan = Plan(quickest_first(encoders), settings, parse_classes(settings.classes), TaughtExamples())
        self._state = _State(settings, new_recognizer(plan))
        self._step = threading.RLock()  # held briefly, while adapters or tracks are touched
        self._writer = threading.RLock()  # held throughout every change of the state
        self._tracker = Tracker()
        self._memory = ObjectMemory()
        self._units = UnitWatch()
        self._backlog = Backlog()
        self._files: dict[Path, cache_file.CacheFile] = {}

    @classmethod
    @contextmanager
    def starting(cls, encoders: Sequence[Encoder], settings: Settings) -> Iterator["Classifier"]:
        """One that gets its classes only when the block ends.

        A name that is taught in a cache loaded in the block then needs no text model.
        """
        parse_classes(settings.classes)  # a mistake is reported before the block's work
        classifier = cls(encoders, settings, classes=())
        yield classifier
        classifier.update(classes=settings.classes)

    # Naming

    def classify(self, clouds: Iterable[Any]) -> list[Prediction]:
        """Name unrelated objects, each [n, 3] or [n, 6] (xyz in metres, +Z up; rgb 0 to 1)."""
        observations = [self._observed(points) for points in clouds]
        predictions = []
        for start in range(0, len(observations), _CHUNK):
            chunk = observations[start : start + _CHUNK]
            predictions += self.name(chunk, self.embed(chunk), start)
        return predictions

    def observe(self, frame: Frame, hurry: Callable[[], bool] | None = None) -> list[Prediction]:
        """Name the objects of a frame, following them from the frames before.

        It waits for the slow encoders until `hurry` returns True, as when a newer frame has come.
        They then work on beside the caller, and their evidence joins in a later frame.
        """
        return self.follow(self.find(frame), hurry)

    def find(self, frame: Frame) -> Scene:
        """The first half of `observe`: a frame's objects."""
        with self.counters.timing("prepare"):
            return find_objects(frame, self.settings)

    def follow(self, scene: Scene, hurry: Callable[[], bool] | None = None) -> list[Prediction]:
        """The second half of `observe`. Encoders run outside the lock."""
        settings, recognizer = self._state
        tracker = self._tracker
        with self._step, self.counters.timing("track"):
            tracks = tracker.follow(scene, settings)
            due = schedule.for_the_lead(tracks, settings)
        embeddings = self._embed_with_lead([track.latest for track in due], recognizer)
        self._embed_wholes(settings.encode_budget - len(due) if settings.encode_budget else _WHOLES)
        with self._step, self.counters.timing("adapt"):
            metric = self._in_metres([track.latest for track in due])
            for track, embedding, in_metres in zip(due, embeddings, metric, strict=True):
                sighting = Sighting(embedding, track.latest.sample, in_metres)
                track.add_look(track.spell.take_lead(sighting, self.recognizer), self.recognizer)
            self._backlog.withdraw()
            self._join_slow_evidence(tolerant=hurry is not None)
            self._backlog.add(schedule.for_the_slow(tracks, self.recognizer), self.recognizer)
        self._backlog.wait(hurry or (lambda: False))
        with self._step, self.counters.timing("conclude"):
            self._join_slow_evidence(tolerant=hurry is not None)
            self._memory.observe(scene, tracks, tracker, self.recognizer, settings)
            return [self._prediction(track) for track in tracks]

    def embed(self, observations: Sequence[Observation]) -> list[list[Embedding]]:
        """For each observation, an embedding from each encoder; none if it cannot be named."""
        recognizer = self.recognizer
        usable = [observation for observation in observations if not observation.problem]
        columns = [self._embed_with_lead(usable, recognizer)]
        columns += [recognizer.embed(channel, usable) for channel in recognizer.slow]
        rows = zip(*columns, strict=True)
        return [[] if observation.problem else list(next(rows)) for observation in observations]

    def name(
        self, observations: Sequence[Observation], embeddings: Sequence[Sequence[Embedding]], first: int = 0
    ) -> list[Prediction]:
        """Name what `embed` has embedded, with no tracks. Objects with no id are numbered from `first`."""
        with self._step:
            metric = iter(self._in_metres([each for each in observations if not each.problem]))
        predictions = []
        for number, (observation, own) in enumerate(zip(observations, embeddings, strict=True), first):
            sightings = [Sighting(embedding, observation.sample) for embedding in own]
            if sightings:
                sightings[0] = sightings[0]._replace(in_metres=next(metric))
            with self._step:
                settings, recognizer = self._state
                taken = recognizer.take(sightings) if sightings else []
                views = [(evidence, 1.0) for evidence in taken]
                recognizer.coach(views)
            belief = recognizer.conclude(views) if views else None
            predictions.append(Prediction.of(observation, observation.id or str(number), belief, settings))
        return predictions

    def reset_tracks(self) -> None:
        """Start again as after a restart. What was learned stays, and so do the objects of a map."""
        with self._step:
            self._tracker = Tracker()
            self._memory.restore(self._memory.lasting())
            self._units = UnitWatch()
            self._backlog.close(patience=0)

    def close(self, patience: float | None = None) -> bool:
        """Stop the slow encoders' work. Returns whether it ended within `patience` seconds."""
        with self._step:
            return self._backlog.close(patience)

    def warm_up(self) -> None:
        """Run every stage once on a scratch classifier, so that the first real frame compiles nothing."""
        plan = Plan([self.encoder], self.settings, self.recognizer.listed, self.examples)
        scratch = copy.copy(self)
        scratch._state = _State(Settings(), new_recognizer(plan, like=self.recognizer))
        scratch._tracker = Tracker()
        scratch._memory = ObjectMemory()
        scratch._units = UnitWatch()
        solids = probe_clouds(2)[:, :, :3] / 2  # or they would be taken for a normalised data set
        for xyz in (solids[0], solids[0], solids[1]):
            scratch.observe(Frame([Cloud(xyz, None, np.zeros(len(xyz)), "label")], pose=Pose()))
        scratch.recognizer.lead.rehearse()  # the solids may have been strangers, which are not learned

    # The object memory

    def objects(self) -> list[Prediction]:
        """Every remembered object, in the fixed frame."""
        return self.listing.objects()

    def search(self, text: str, limit: int = 10) -> list[Prediction]:
        """The remembered objects that match the words, best first. Each has its `match`."""
        return self.listing.search(text, limit)

    def clear_objects(self) -> None:
        """Forget every remembered object."""
        with self._step:
            self._memory.clear()

    # Teaching

    def teach(self, points: Any, name: str) -> str:
        """Give points or a prediction their right name, new or existing. Returns the example's id."""
        example = Example.of(self._specimen(points), name)
        self.add_examples([example])
        return example.id

    def teach_id(self, id: str, name: str, collect: float = 0) -> list[str]:
        """Teach the varied views of a tracked or remembered object. Returns the examples' ids.

        For `collect` seconds its track then gathers views however the object is turned, for a second call.
        """
        with self._step:
            track = self._tracker.track_of(id)
            if track:
                specimens = [Specimen(view, track.spell.identity) for view in track.varied_views()]
            else:
                specimens = [self._remembered_specimen(id)]
        lessons = [Example.of(specimen, name) for specimen in specimens]
        if track:  # only now, since a name that is refused must collect nothing
            with self._step:
                track.album.hold_open(id, collect)
        self.add_examples(lessons)
        return [lesson.id for lesson in lessons]

    def rename(self, name_or_id: str, name: str) -> int:
        """Give one example, or all of one name, another name. Returns how many."""
        with self._writer:
            ids = self.examples.find(name_or_id)
            self._install(examples=self.examples.renamed(name_or_id, name))
            return len(ids)

    def add_examples(self, lessons: Iterable[Example]) -> None:
        """Teach several objects, all or none."""
        with self._writer:
            self._install(examples=self.examples.added(lessons))

    def set_examples(self, examples: TaughtExamples) -> None:
        """Use these in place of the present ones."""
        with self._writer:
            self._install(examples=examples)

    def adopt(self, examples: Iterable[Example]) -> None:
        """Take in examples that were taught elsewhere, under any encoder."""
        with self._writer:
            self._install(examples=self.examples.joined(examples))

    def forget(self, name_or_id: str) -> int:
        """Remove one example, or all of one name. Returns how many."""
        with self._writer:
            ids = self.examples.find(name_or_id)
            self._install(examples=self.examples.without(ids))
            return len(ids)

    def taught(self) -> list[dict[str, Any]]:
        """The id, name and number of points of each example."""
        return self.examples.summary()

    # The cache and the settings

    def snapshot(self) -> Contents:
        """A copy of all that was learned and taught, and of the objects of a map."""
        with self._step:
            return Contents(self.recognizer.learned(), self.examples, objects=self._memory.lasting())

    def blank(self) -> Contents:
        """What a cache of these encoders holds before anything is learned."""
        return Contents({e.fingerprint: Learned(e.model.name, e.fingerprint) for e in self.encoders})

    def restore(self, contents: Contents, alone: bool = False) -> None:
        """Continue from a cache. Its examples join those taught here, or with `alone` replace them.

        Its objects replace those remembered here, if it has any or with `alone`.
        """
        with self._writer:
            examples = contents.examples if alone else self.examples.joined(contents.examples)
            self._install(examples=examples, learned=contents.learned)
            self.counters.counts["restored"] += 1
            if contents.objects or alone:
                objects = seen_by_lead(contents.objects, self.recognizer)
                with self._step:
                    self._memory.restore(objects)

    def reset(self) -> None:
        """Forget what was learned without labels. Taught examples stay."""
        self.restore(self.blank())

    def save(self, path: str | Path) -> None:
        """Write the cache atomically. A file that is not a cache of these encoders is left alone."""
        with self._writer:
            self._file(path).save(self.snapshot())

    def load(self, path: str | Path) -> None:
        """Continue from a saved cache. If it is refused, nothing changes."""
        with self._writer:
            file = self._file(path)
            digest = file.digest()
            self.restore(cache_file.read(file.path, self.blank()))
            file.accept(digest)

    def update(self, **changes: Any) -> None:
        """Change settings, all or none. Classes that remain keep their prototypes."""
        with self._writer:
            settings = self.settings.updated(changes)
            for name in changes:
                if RULES[name].fixed and getattr(settings, name) != getattr(self.settings, name):
                    raise SettingError(f"{name} cannot change while the encoder is loaded")
            listed = parse_classes(settings.classes) if "classes" in changes else self.recognizer.listed
            self._install(settings=settings, listed=listed)

    def join(self, encoder: Encoder) -> None:
        """Add a slow encoder. It goes on from what the cache holds of it, and tracks get its evidence."""
        with self._writer:
            self._install(encoders=quickest_first([*self.encoders, encoder]))

    # What it holds

    @property
    def settings(self) -> Settings:
        return self._state.settings

    @property
    def recognizer(self) -> Recognizer:
        """The one in use. Every change of the classes, the examples or the cache gives a new one."""
        return self._state.recognizer

    @property
    def counters(self) -> Counters:
        return self.recognizer.counters

    @property
    def encoders(self) -> list[Encoder]:
        return [channel.encoder for channel in self.recognizer.channels.values()]

    @property
    def encoder(self) -> Encoder:
        """The lead: the quickest encoder, which sees every frame."""
        return self.encoders[0]

    @property
    def description(self) -> str:
        return " + ".join(encoder.description for encoder in self.encoders)

    @property
    def classes(self) -> list[str]:
        """Every name that can be given: those listed, then those that are only taught."""
        return list(self.recognizer.names)

    @property
    def examples(self) -> TaughtExamples:
        return self.recognizer.examples

    @property
    def fill(self) -> tuple[int, int]:
        """How many prototypes the adapters hold, and how many they could."""
        fills = [channel.fill for channel in self.recognizer.channels.values()]
        return sum(held for held, _ in fills), sum(room for _, room in fills)

    @property
    def waiting(self) -> int:
        """How many views the slow encoders have yet to answer."""
        return len(self._backlog)

    @property
    def warning(self) -> str:
        """Why size is not being used, if the input is plainly not in metres."""
        return self._units.warning if self.settings.use_size else ""

    @property
    def progress(self) -> tuple[int, ...]:
        """A value that changes whenever what has been learned does, or a map's objects."""
        return self.counters.counts["restored"], self.counters.counts["learned"], self._memory.lasting_changes

    @property
    def memory(self) -> ObjectMemory:
        """The object memory. Only its frame and its counts may be read while frames go on."""
        return self._memory

    @property
    def listing(self) -> Listing:
        """The remembered objects under the present classes."""
        return Listing(self._memory, self._step, *self._state)

    def _install(self, **changes: Any) -> None:
        """Put a recognizer with these parts of its plan changed in place. The caller is the writer."""
        settings, running = self._state
        plan = replace(Plan(self.encoders, settings, running.listed, running.examples), **changes)
        with next_recognizer(plan, running, self._step) as recognizer:
            self._state = _State(plan.settings, recognizer)

    def _in_metres(self, observations: Sequence[Observation]) -> list[bool]:
        """Whether the size of each new object is evidence. The caller holds the step lock."""
        sizes = self.recognizer.sizes
        return self._units.in_metres(observations, sizes.longest if sizes else 0, quiet=sizes is None)

    def _embed_with_lead(
        self, observations: Sequence[Observation], recognizer: Recognizer
    ) -> list[Embedding]:
        if not observations:
            return []
        with self.counters.timing("encode"):
            embeddings = recognizer.embed(recognizer.lead, observations)
        self.counters.counts["encoded"] += len(embeddings)
        return embeddings

    def _embed_wholes(self, most: int) -> None:
        """Have the lead look at the accumulated points of remembered objects that have grown."""
        with self._step:
            outgrown = {entry: entry.remembered for entry in self._memory.outgrown(most)}
        if not outgrown:
            return
        wholes = [each.surface.observation(each.frame) for each in outgrown.values()]
        embeddings = self.recognizer.embed(self.recognizer.lead, wholes)
        with self._step:
            for (entry, shown), embedding in zip(outgrown.items(), embeddings, strict=True):
                self._memory.add_whole(entry, shown, embedding)

    def _join_slow_evidence(self, tolerant: bool) -> None:
        """A stream goes on without the evidence of an encoder that fails. A full answer cannot."""
        for job, outcome in self._backlog.collect():
            if isinstance(outcome, Embedding):
                self._add_slow(job, outcome)
                continue
            self.fault = f"{job.channel.encoder.model.name} failed on an object: {outcome}"
            self.counters.counts["slow failures"] += 1
            if not tolerant:
                raise ModelError(self.fault) from outcome
            _log.error("%s", self.fault, exc_info=None if isinstance(outcome, ModelError) else outcome)

    def _add_slow(self, job: schedule.Job, embedding: Embedding) -> None:
        spell = job.spell
        if not spell.slow_views[embedding.fingerprint]:
            self.counters.seconds["first sight to fused label"].append(monotonic() - spell.begun_at)
        evidence = spell.take_slow(Sighting(embedding, job.observation.sample), self.recognizer)
        job.track.add_slow(spell, evidence)
        self._memory.add_late_view(job.track)

    def _prediction(self, track: Track) -> Prediction:
        settings, recognizer = self._state
        spell = track.spell
        # The last look stands for the unchanged frames after it, so recent detections share its points.
        shown = spell.latest
        if spell.looked and settings.reuse and not settings.encode_budget:
            shown = spell.looked
        specimen = Specimen(shown, spell.identity if settings.tracking else None)
        belief = self._memory.belief(track, recognizer)
        return Prediction.of(spell.latest, spell.id, belief, settings, specimen)

    def _observed(self, points: Any) -> Observation:
        if isinstance(points, Observation):
            return points
        cloud = points.measured() if isinstance(points, Cloud) else Cloud.from_array(points)
        return lone_object(cloud, self.settings)

    def _specimen(self, points: Any) -> Specimen:
        if isinstance(points, Prediction):
            return points.specimen
        if isinstance(points, Specimen):
            return points
        observation = self._observed(points)
        with self._step:
            return Specimen(observation, self._tracker.identity_of(observation))

    def _remembered_specimen(self, id: str) -> Specimen:
        entry = self._memory.get(id)
        if entry is None or entry.missing:
            raise NoSuchObject(f"no object has the id '{id}': an object's marker shows its id after a #")
        return Specimen(entry.remembered.view.observation(entry.remembered.frame), entry)

    def _file(self, path: str | Path) -> cache_file.CacheFile:
        return self._files.setdefault(Path(path).expanduser().resolve(), cache_file.CacheFile(path))
