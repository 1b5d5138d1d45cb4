"""Every setting, once, under the stage that it steers."""

from dataclasses import dataclass

from uniadapter_ros.settings.rules import setting

ADAPTERS = ("robust", "uni-adapter", "none", "t3a", "tda", "point-cache")


@dataclass(frozen=True)
class EncoderSettings:
    """Which encoders run, and where."""

    encoder: str = setting(
        "auto",
        "auto (builtin and SigLIP), an encoder's name or a bundle's path; several are joined by +.",
        fixed=True,
    )
    checkpoint: str = setting(
        "", "Weights to use instead of the download; for clip-views, a hub name or folder.", fixed=True
    )
    text_checkpoint: str = setting(
        "", "A published encoder's text model, to use instead of the download.", fixed=True
    )
    device: str = setting("auto", "cpu, cuda, cuda:N, or auto for CUDA when present.", fixed=True)
    precision: str = setting(
        "auto",
        "auto is the fastest that agrees with float32 at start-up; float32 is exact; int8 is for CPUs.",
        choices=("auto", "float32", "float16", "bfloat16", "int8"),
        fixed=True,
    )
    batch_size: int = setting(16, "Most objects encoded at once.", 1, 256, fixed=True)
    views: int = setting(4, "Pictures a views encoder takes of an all-round scan.", 1, 24, fixed=True)
    view_size: int = setting(
        0, "Pixels across each picture; 0 is the image model's own size.", 0, 1024, fixed=True
    )


@dataclass(frozen=True)
class RecognitionSettings:
    """From embeddings to labels."""

    classes: tuple[str, ...] = setting(("indoor",), "Class names, presets and class files.")
    templates: tuple[str, ...] = setting((), "Prompts, with {} for the name. Empty: the encoder's own.")
    use_size: bool = setting(True, "Count an object's real size as evidence. Clouds must be in metres.")
    reject_unknown: bool = setting(True, "Call an object unknown if it resembles none of the classes.")
    adapter: str = setting("robust", "The adaptation method.", choices=ADAPTERS)
    prototypes_per_class: int = setting(30, "Cache size for robust and uni-adapter.", 1, 1000)
    smoothing: bool = setting(True, "Graph smoothing in uni-adapter.")
    temperature: float = setting(1.0, "Above 1 lowers confidences, below 1 raises them.", 0.01, 100)
    min_confidence: float = setting(0.0, "Below this, the first result is unknown.", 0, 1)
    top_k: int = setting(5, "Ranked labels reported for each object.", 1, 5000)


@dataclass(frozen=True)
class CameraSettings:
    """A camera's topics, live or in a bag."""

    depth_topic: str = setting("", "A depth image to listen on, in place of clouds.", fixed=True)
    depth_info_topic: str = setting("", "Its CameraInfo. Empty: camera_info beside it.", fixed=True)
    colour_topic: str = setting("", "A colour image, for the depth or for the clouds' photos.", fixed=True)
    colour_info_topic: str = setting(
        "", "The colour camera's CameraInfo. Empty: camera_info beside its image.", fixed=True
    )
    mask_topic: str = setting("", "An image with an object id for each pixel; 0 is background.", fixed=True)
    boxes_topic: str = setting("", "A Detection2DArray, in place of a mask.", fixed=True)
    stamp_tolerance: float = setting(
        0.05, "Images and clouds stamped at most this far apart (s) can show one moment.", 0, 10
    )


@dataclass(frozen=True)
class ObjectSettings:
    """From clouds to objects."""

    id_field: str = setting("auto", "The per-point object id: a field's name, auto or none.")
    ignore_ids: tuple[int, ...] = setting((), "Ids that are not objects, such as the background's.")
    split_ids: str = setting(
        "auto",
        "Whether far-apart parts of one id are separate objects; auto: in the field label.",
        choices=("auto", "always", "never"),
    )
    segment: bool = setting(False, "Find objects in a raw scene: remove the support, cluster the rest.")
    segment_preset: str = setting(
        "tabletop", "The scale of the raw scene.", choices=("tabletop", "room", "outdoor")
    )
    workspace: tuple[float, ...] = setting(
        (), "Only objects in this box count: least x, y, z, then greatest, in the fixed frame (m)."
    )
    remove_strays: bool = setting(True, "Drop isolated points around an object.")
    min_points: int = setting(16, "An object with fewer points is unknown.", 4, 1_000_000)
    max_points: int = setting(5_000_000, "A larger frame is refused.", 1, 1_000_000_000)
    max_objects: int = setting(1000, "A frame with more objects is refused.", 1, 100_000)
    burst_gap: float = setting(0.005, "Messages stamped at most this far apart (s) are one frame.", 0, 10)
    gravity_frame: str = setting(
        "", "A fixed frame with +Z up. Empty: odom, map, world, base_footprint or base_link."
    )
    up: str = setting(
        "auto",
        "The clouds' up axis where no transform gives it.",
        choices=("auto", "x", "y", "z", "-x", "-y", "-z"),
    )


@dataclass(frozen=True)
class TrackingSettings:
    """From frame to frame."""

    tracking: bool = setting(True, "Follow objects across frames and pool their evidence.")
    track_ids: str = setting(
        "auto",
        "What identifies an object; auto uses upstream ids while they prove stable.",
        choices=("auto", "upstream", "position"),
    )
    track_timeout: float = setting(2.0, "How long an unseen object is tracked (s).", 0, 86_400)
    reuse: bool = setting(True, "Do not encode a tracked object again while it looks the same.")
    encode_budget: int = setting(0, "Most tracked objects encoded in a frame; 0 is no limit.", 0, 100_000)
    remember: bool = setting(True, "Keep objects that leave the view, where there is a fixed frame.")
    max_remembered: int = setting(10_000, "Beyond this many, the longest unseen are forgotten.", 1, 100_000)


@dataclass(frozen=True)
class NodeSettings:
    """What only the node has."""

    target_frame: str = setting("", "The frame of all outputs. Empty: the input's own.", node_only=True)
    teach_seconds: float = setting(
        3.0, "How long teaching by id or click goes on collecting views (s).", 0, 60, node_only=True
    )
    cache_path: str = setting(
        "", "The cache file. Empty: one per node and encoder, under ROS_HOME.", node_only=True
    )
    autosave_period: float = setting(
        60.0, "Seconds between saves; 0 saves learning only on request.", 0, 86_400, node_only=True
    )
    autostart: bool = setting(
        True, "Configure and activate without a lifecycle manager.", fixed=True, node_only=True
    )
    reliability: str = setting(
        "auto",
        "Of the subscription; auto matches the publishers.",
        choices=("auto", "reliable", "best_effort"),
        node_only=True,
    )
    max_wait: float = setting(
        0.1, "When a frame has waited this long (s), only the newest is kept.", 0, 3600, node_only=True
    )
