"""Inputs that several test files share."""

import array
import json
import shutil
import string
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from scipy.spatial.transform import Rotation

from uniadapter_ros.cli import main
from uniadapter_ros.demo.furniture import surface_points
from uniadapter_ros.geometry.cloud import Cloud
from uniadapter_ros.inputs.decode import DATATYPES

CODES = {np.dtype(name).str[1:]: code for code, name in DATATYPES.items()}


def shape(name, seed=0, count=1500, at=(0, 0, 0), yaw=0.0):
    """Points on the whole surface of one of the demo's objects."""
    xyz = surface_points(name, count, np.random.default_rng(seed))
    return Rotation.from_euler("z", yaw).apply(xyz) + at


def row_of(clouds, ids=None, pitch=4.0):
    """Several objects side by side in one cloud, with ids."""
    ids = range(len(clouds)) if ids is None else ids
    placed = [cloud + np.array([pitch * n, 0, 0]) for n, cloud in enumerate(clouds)]
    return Cloud(np.concatenate(placed), None, np.repeat(list(ids), [len(c) for c in clouds]), "instance_id")


def message(columns, offsets=None, step=None, height=1, padding=0, big=False, stamp=1.0, frame="map"):
    """Something with a PointCloud2's attributes, laid out as asked."""
    names, formats = (
        list(columns),
        [np.asarray(c).dtype.newbyteorder(">" if big else "<") for c in columns.values()],
    )
    layout = {"names": names, "formats": formats}
    layout |= {key: value for key, value in (("offsets", offsets), ("itemsize", step)) if value}
    dtype = np.dtype(layout)
    rows = np.zeros(len(columns[names[0]]), dtype)
    for name, values in columns.items():
        rows[name] = values
    width = len(rows) // height
    data = np.pad(
        np.frombuffer(rows.tobytes(), np.uint8).reshape(height, width * dtype.itemsize),
        ((0, 0), (0, padding)),
    )
    fields = [
        SimpleNamespace(name=n, offset=dtype.fields[n][1], datatype=CODES[dtype[n].str[1:]], count=1)
        for n in names
    ]
    time = SimpleNamespace(sec=int(stamp), nanosec=round(stamp % 1 * 1e9))
    return SimpleNamespace(
        header=SimpleNamespace(stamp=time, frame_id=frame),
        height=height,
        width=width,
        fields=fields,
        is_bigendian=big,
        is_dense=True,
        point_step=dtype.itemsize,
        row_step=data.shape[1],
        data=array.array("B", data.tobytes()),
    )


def xyz_columns(xyz, dtype="f4"):
    return dict(zip("xyz", np.asarray(xyz, dtype).T, strict=True))


def command(capsys, *arguments):
    """Run `uniadapter ... --json`, which must succeed, and return what it printed."""
    capsys.readouterr()
    status = main([*map(str, arguments), "--json"])
    printed = capsys.readouterr()
    assert status == 0, printed.err
    return json.loads(printed.out)


def failure(capsys, *arguments):
    """Run `uniadapter ...`, which must fail, and return its error text."""
    assert main([*map(str, arguments)]) == 1
    return capsys.readouterr().err


def copy_source(target):
    """The repository as a user would clone it."""
    made = shutil.ignore_patterns(".*", "out", "build", "install", "log", "*.egg-info", "__pycache__")
    shutil.copytree(Path(__file__).parents[1], target, ignore=made)


def class_folders(root, names, count, first_seed=0):
    for name in names:
        (root / name).mkdir(parents=True)
        for seed in range(first_seed, first_seed + count):
            np.save(root / name / f"{seed}.npy", shape(name, seed, yaw=seed))
    return root


def tiny_tokenizer(folder):
    from tokenizers import Regex, Tokenizer, models, pre_tokenizers, processors
    from transformers import PreTrainedTokenizerFast

    words = ["<pad>", "<unk>", *string.ascii_lowercase, "<s>", "</s>"]
    tokenizer = Tokenizer(models.WordLevel({word: n for n, word in enumerate(words)}, "<unk>"))
    tokenizer.pre_tokenizer = pre_tokenizers.Split(Regex("[a-z]"), "removed", invert=True)
    tokenizer.post_processor = processors.TemplateProcessing(
        "<s> $A </s>", special_tokens=[("<s>", 28), ("</s>", 29)]
    )
    PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, pad_token="<pad>", bos_token="<s>", eos_token="</s>"
    ).save_pretrained(folder)


def tiny_model(kind, folder):
    import torch
    import transformers

    tower = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 2}
    text = {
        **tower,
        "vocab_size": 30,
        "max_position_embeddings": 64,
        "pad_token_id": 0,
        "bos_token_id": 28,
        "eos_token_id": 29,
    }
    vision = {**tower, "image_size": 64, "patch_size": 16}
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(
        kind, text_config=text, vision_config=vision, projection_dim=24
    )
    model = transformers.AutoModel.from_config(config)
    model.logit_scale.data.fill_(4.0)
    model.save_pretrained(folder)
    tiny_tokenizer(folder)
    return folder
