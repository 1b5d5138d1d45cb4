"""One cloud -> the points of each object in it."""

import numpy as np
from scipy.spatial import cKDTree

from uniadapter_ros.errors import CloudError
from uniadapter_ros.geometry.cloud import Cloud
from uniadapter_ros.geometry.clusters import components
from uniadapter_ros.geometry.neighbours import REFERENCE, connected_share, spacing
from uniadapter_ros.geometry.sampling import random_order, to_unit_sphere
from uniadapter_ros.inputs.limits import check_count
from uniadapter_ros.settings import Settings

Group = tuple[str | None, np.ndarray]  # an upstream id, and row indices

_APART = 0.2  # of the larger part's diagonal
_LINK = 1.8  # spacings between points that hang together, at a glance
_WHOLE = 0.95  # share of an id's points that do so, from which it is one object
_LOOKS = (2048, 32768)  # points; the closer look is taken only when the coarse one finds many parts
_LARGE_PART = 0.1  # share of a look's points in one part, with which that look is enough
_SPECK = 0.06  # share of the largest part's points, under which a part is none
_NEIGHBOURS = 7  # that a point may be linked to, itself included


def split(cloud: Cloud, settings: Settings) -> list[Group]:
    """One group an id, in the ids' order; a cloud with no ids is one object."""
    if cloud.regions is not None:
        return _of_regions(cloud, settings)
    if cloud.ids is None:
        return [(None, np.arange(len(cloud)))] if len(cloud) else []
    ids = cloud.ids
    no_id = np.iinfo(ids.dtype).max if ids.dtype.kind == "u" else np.inf  # an unsigned field's -1
    with np.errstate(invalid="ignore"):
        wanted = (ids >= 0) & (ids < no_id)
    if settings.ignore_ids:
        wanted &= ~np.isin(ids, settings.ignore_ids)
    rows = np.flatnonzero(wanted)
    if not len(rows):
        return []
    # Ids come in runs, which are far fewer than points: count them before sorting anything large.
    values = ids[rows]
    run_starts = np.flatnonzero(np.r_[True, values[1:] != values[:-1]])
    check_count(len(np.unique(values[run_starts])), settings)
    rows = rows[np.argsort(values, kind="stable")]
    return [
        (_name(ids[members[0]].item()), members)
        for members in np.split(rows, np.flatnonzero(np.diff(ids[rows])) + 1)
    ]


def has_parts(cloud: Cloud, id: str | None, settings: Settings) -> bool:
    """Whether an id may be that of a class, and so of several objects."""
    semantic = settings.split_ids == "always" or (settings.split_ids == "auto" and cloud.id_field == "label")
    return semantic and id is not None


def numbered(id: str | None, parts: list[np.ndarray]) -> list[Group]:
    """The parts of one id, as 4, 4_1 and so on."""
    return [(f"{id}_{n}" if n else id, part) for n, part in enumerate(parts)]


def _name(value: float) -> str:
    return str(int(value)) if value == int(value) else f"{value:.7g}"


def _of_regions(cloud: Cloud, settings: Settings) -> list[Group]:
    ignored = set(map(str, settings.ignore_ids))
    regions = [region for region in cloud.regions or () if region.id not in ignored]
    check_count(len(regions), settings)
    groups = []
    covered = 0
    for region in regions:
        rows = region.of(cloud.rows_in(region.window))
        covered += len(rows)
        if covered > settings.max_points:
            raise CloudError(
                f"the boxes or masks together cover more pixels than max_points ({settings.max_points:,})"
            )
        if cloud.cells is not None:  # some pixels have lost their points
            rows = rows[rows >= 0]
        groups.append((region.id, rows))
    return groups


def parts_of(xyz: np.ndarray, members: np.ndarray, settings: Settings) -> list[np.ndarray]:
    """The parts of one id that lie clearly apart."""
    if len(members) < 2 * settings.min_points:
        return [members]
    some = xyz[members[random_order(len(members), REFERENCE)]].astype(np.float64)
    glance = to_unit_sphere(some).astype(np.float32)
    if connected_share(glance, _LINK * spacing(glance)) > _WHOLE:  # the usual case, ten times quicker
        return [members]
    for count in _LOOKS:
        sample = xyz[members[random_order(len(members), count)]].astype(np.float64)
        labels = _clumps(sample)
        sizes = np.bincount(labels)
        if count >= len(members) or sizes.max() > _LARGE_PART * count:
            break
    # Specks go with the nearest real part, where stray removal finds them.
    real = sizes[labels] >= max(settings.min_points * len(sample) / len(members), _SPECK * sizes.max())
    if len(np.unique(labels[real])) < 2:
        return [members]
    nearest = labels[real][cKDTree(sample[real]).query(xyz[members])[1]]
    order = np.argsort(nearest, kind="stable")
    return np.split(members[order], np.flatnonzero(np.diff(nearest[order])) + 1)


def _clumps(xyz: np.ndarray) -> np.ndarray:
    """A label for each point: connected pieces, joined while they are near for their size."""
    distances, near = cKDTree(xyz).query(xyz, min(_NEIGHBOURS, len(xyz)))
    linked = distances <= 2 * np.median(distances[:, -1])
    labels = components(len(xyz), np.nonzero(linked)[0], near[linked])
    while labels.max():
        pieces = np.split(xyz[np.argsort(labels, kind="stable")], np.cumsum(np.bincount(labels))[:-1])
        pairs = _near_pairs(pieces)
        if not pairs:
            break
        labels = components(len(pieces), *np.array(pairs).T)[labels]
    return labels


def _near_pairs(pieces: list[np.ndarray]) -> list[tuple[int, int]]:
    """The pairs of [n, 3] pieces in which the smaller lies within the larger one's reach."""
    low = np.array([piece.min(0) for piece in pieces])
    high = np.array([piece.max(0) for piece in pieces])
    reach = _APART * np.linalg.norm(high - low, axis=1)
    pairs = []
    for i in np.flatnonzero(reach):
        box_gaps = np.linalg.norm(np.maximum(0, np.maximum(low - high[i], low[i] - high)), axis=1)
        tree = cKDTree(pieces[i])
        for j in np.flatnonzero((box_gaps < reach[i]) & (reach <= reach[i])):
            if j != i and tree.query(pieces[j], distance_upper_bound=reach[i])[0].min() < reach[i]:
                pairs.append((int(i), int(j)))
    return pairs
