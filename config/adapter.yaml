# Every parameter, at its default. Copy this file, uncomment what you change, and give it as
# params_file:= to the launch file, or as --params-file to the `uniadapter` command.
/**:
  ros__parameters:
    use_sim_time: false

    # auto (builtin and SigLIP), an encoder's name or a bundle's path; several are joined by +.
    # encoder: "auto"

    # Weights to use instead of the download; for clip-views, a hub name or folder.
    # checkpoint: ""

    # A published encoder's text model, to use instead of the download.
    # text_checkpoint: ""

    # cpu, cuda, cuda:N, or auto for CUDA when present.
    # device: "auto"

    # auto is the fastest that agrees with float32 at start-up; float32 is exact; int8 is for CPUs. (auto, float32, float16, bfloat16, int8)
    # precision: "auto"

    # Most objects encoded at once.
    # batch_size: 16

    # Pictures a views encoder takes of an all-round scan.
    # views: 4

    # Pixels across each picture; 0 is the image model's own size.
    # view_size: 0

    # Class names, presets and class files.
    # classes: ["indoor"]

    # Prompts, with {} for the name. Empty: the encoder's own.
    # templates: ""

    # Count an object's real size as evidence. Clouds must be in metres.
    # use_size: true

    # Call an object unknown if it resembles none of the classes.
    # reject_unknown: true

    # The adaptation method. (robust, uni-adapter, none, t3a, tda, point-cache)
    # adapter: "robust"

    # Cache size for robust and uni-adapter.
    # prototypes_per_class: 30

    # Graph smoothing in uni-adapter.
    # smoothing: true

    # Above 1 lowers confidences, below 1 raises them.
    # temperature: 1.0

    # Below this, the first result is unknown.
    # min_confidence: 0.0

    # Ranked labels reported for each object.
    # top_k: 5

    # A depth image to listen on, in place of clouds.
    # depth_topic: ""

    # Its CameraInfo. Empty: camera_info beside it.
    # depth_info_topic: ""

    # A colour image, for the depth or for the clouds' photos.
    # colour_topic: ""

    # The colour camera's CameraInfo. Empty: camera_info beside its image.
    # colour_info_topic: ""

    # An image with an object id for each pixel; 0 is background.
    # mask_topic: ""

    # A Detection2DArray, in place of a mask.
    # boxes_topic: ""

    # Images and clouds stamped at most this far apart (s) can show one moment.
    # stamp_tolerance: 0.05

    # The per-point object id: a field's name, auto or none.
    # id_field: "auto"

    # Ids that are not objects, such as the background's.
    # ignore_ids: ""

    # Whether far-apart parts of one id are separate objects; auto: in the field label. (auto, always, never)
    # split_ids: "auto"

    # Find objects in a raw scene: remove the support, cluster the rest.
    # segment: false

    # The scale of the raw scene. (tabletop, room, outdoor)
    # segment_preset: "tabletop"

    # Only objects in this box count: least x, y, z, then greatest, in the fixed frame (m).
    # workspace: ""

    # Drop isolated points around an object.
    # remove_strays: true

    # An object with fewer points is unknown.
    # min_points: 16

    # A larger frame is refused.
    # max_points: 5000000

    # A frame with more objects is refused.
    # max_objects: 1000

    # Messages stamped at most this far apart (s) are one frame.
    # burst_gap: 0.005

    # A fixed frame with +Z up. Empty: odom, map, world, base_footprint or base_link.
    # gravity_frame: ""

    # The clouds' up axis where no transform gives it. (auto, x, y, z, -x, -y, -z)
    # up: "auto"

    # Follow objects across frames and pool their evidence.
    # tracking: true

    # What identifies an object; auto uses upstream ids while they prove stable. (auto, upstream, position)
    # track_ids: "auto"

    # How long an unseen object is tracked (s).
    # track_timeout: 2.0

    # Do not encode a tracked object again while it looks the same.
    # reuse: true

    # Most tracked objects encoded in a frame; 0 is no limit.
    # encode_budget: 0

    # Keep objects that leave the view, where there is a fixed frame.
    # remember: true

    # Beyond this many, the longest unseen are forgotten.
    # max_remembered: 10000

    # The frame of all outputs. Empty: the input's own.
    # target_frame: ""

    # How long teaching by id or click goes on collecting views (s).
    # teach_seconds: 3.0

    # The cache file. Empty: one per node and encoder, under ROS_HOME.
    # cache_path: ""

    # Seconds between saves; 0 saves learning only on request.
    # autosave_period: 60.0

    # Configure and activate without a lifecycle manager.
    # autostart: true

    # Of the subscription; auto matches the publishers. (auto, reliable, best_effort)
    # reliability: "auto"

    # When a frame has waited this long (s), only the newest is kept.
    # max_wait: 0.1
