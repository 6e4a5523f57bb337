"""Data laid out in folders: <domain>/<class>/<file>, or <domain>/{images,masks}/<file>."""

import logging
import os
import unicodedata
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from midar_lib.data.dataset import IGNORE
from midar_lib.data.listing import SPLITS, Entry, Listing, check_count, fold, kind_of, refuse, single_kind
from midar_lib.errors import DataError

LAYOUT = "<domain>/<class>/<file>, with an optional train, val or test level above or below the domain"
_CLUTTER = {"__macosx", "thumbs.db", "ehthumbs.db", "desktop.ini", "@eadir", "$recycle.bin", "icon\r"}

Parts = tuple[str, ...]  # a path below the root

log = logging.getLogger("midar")


def walk(root: Path) -> dict[Parts, str]:
    """Every file below `root`, through links, but for hidden ones and what file managers leave behind."""
    files = {}
    for parts, path in _walk(str(root), (), ()):
        files[parts] = path
        check_count(root, len(files))
    return files


def _walk(folder: str, above: Parts, ancestors: tuple[str, ...]) -> Iterator[tuple[Parts, str]]:
    real = os.path.realpath(folder)
    if real in ancestors:  # a link back up: its files are listed already
        return
    try:
        found = sorted(os.scandir(folder), key=lambda item: item.name)
        for item in found:
            if item.name.startswith(".") or item.name.lower() in _CLUTTER:
                continue
            parts = (*above, _as_text(item.name))
            if item.is_dir():
                yield from _walk(item.path, parts, (*ancestors, real))
            elif item.is_symlink() and not Path(item.path).exists():
                raise DataError(f"{item.path} is a link to nothing. Mend or remove it.")
            elif item.is_file():
                yield parts, item.path
    except OSError as error:
        raise DataError(f"Cannot read {error.filename} ({error.strerror}).") from error


def _as_text(name: str) -> str:
    """The same on every system, and printable even where the name's bytes are not UTF-8."""
    return unicodedata.normalize("NFC", os.fsencode(name).decode(errors="backslashreplace"))


def list_folder(root: Path) -> Listing:
    files = walk(root)
    media = {parts: path for parts, path in files.items() if kind_of(parts[-1])}
    if not media:
        raise DataError(f"{root} holds no videos or images. The layout is {LAYOUT}.")
    folders = {fold(name) for parts in {parts[:-1] for parts in media} for name in parts[1:]}
    if "masks" in folders and "images" in folders or ("classes.txt",) in files and "images" in folders:
        return _list_masks(root, media)
    used = {parts[:-1] for parts in media}
    others = ["/".join(parts) for parts in files if parts not in media and parts[:-1] in used]
    if others:
        log.warning("%d files are not videos or images and are not used, such as %s.", len(others), others[0])
    return _list_classes(root, media)


def _list_classes(root: Path, media: dict[Parts, str]) -> Listing:
    folders = {parts[:-1] for parts in media}
    spellings = Counter((folder[:-1], fold(folder[-1])) for folder in folders if folder)
    refuse(
        f"These folders of {root} differ only in case or spacing. Merge them, or name them apart",
        sorted("/".join(each) for each in folders if each and spellings[each[:-1], fold(each[-1])] > 1),
    )
    places = {folder: _place(folder) for folder in folders}
    tops = {folder[:1] for folder in folders}
    hint = f" (is the data in {root / min(tops)[0]}?)" if len(tops) == 1 and len(min(folders)) > 2 else ""
    refuse(
        f"The layout of {root} must be {LAYOUT}{hint}. These files do not fit it",
        ("/".join(parts) for parts in media if places[parts[:-1]] is None),
        at_most=10,
    )
    entries = [Entry(path, "/".join(at), *place) for at, path in media.items() if (place := places[at[:-1]])]
    return Listing(root.name, root, single_kind(root, entries), entries)


def _place(folder: Parts) -> tuple[str, str, str] | None:
    """The domain, class and split that a folder stands for. The class comes last: it may be `train`."""
    match folder:
        case (domain, label):
            return domain, label, ""
        case (domain, split, label) if fold(split) in SPLITS:
            return domain, label, SPLITS[fold(split)]
        case (split, domain, label) if fold(split) in SPLITS:
            return domain, label, SPLITS[fold(split)]
    return None


def _list_masks(root: Path, media: dict[Parts, str]) -> Listing:
    classes = read_classes(root / "classes.txt")
    pairs: dict[tuple[str, str, Parts], dict[str, list[Parts]]] = {}
    misplaced = []
    for parts in media:
        names = list(parts[:-1])
        level = next((level for level in (1, 0, 2) if _is_split(names, level)), None)
        split = "" if level is None else SPLITS[fold(names.pop(level))]
        if len(names) < 2 or fold(names[1]) not in ("images", "masks") or kind_of(parts[-1]) != "image":
            misplaced.append("/".join(parts))
        else:
            sample = (names[0], split, (*names[2:], parts[-1].rpartition(".")[0]))
            pairs.setdefault(sample, {"images": [], "masks": []})[fold(names[1])].append(parts)
    refuse(f"These files of {root} are not pictures in <domain>/images/ or <domain>/masks/", misplaced)
    refuse(
        f"Each image of {root} needs exactly one mask of the same name, and each mask one image",
        (
            "/".join(parts)
            for pair in pairs.values()
            if len(pair["images"]) != 1 or len(pair["masks"]) != 1
            for parts in pair["images"] + pair["masks"]
        ),
    )
    entries = []
    for (domain, split, _), pair in pairs.items():
        image, mask = pair["images"][0], media[pair["masks"][0]]
        entries.append(Entry(media[image], "/".join(image), domain, "", split, "", len(classes), (mask,)))
    return Listing(root.name, root, "segmentation", entries, classes)


def _is_split(names: list[str], level: int) -> bool:
    return len(names) > 2 and fold(names[level]) in SPLITS


def read_classes(path: Path) -> tuple[str, ...]:
    try:
        classes = tuple(line.strip() for line in path.read_text(encoding="utf-8-sig").rstrip().splitlines())
    except (OSError, UnicodeError) as error:
        raise DataError(
            f"Masks need {path}: UTF-8 text with one class name a line, the first for id 0 ({error})."
        ) from error
    if not 2 <= len(classes) <= IGNORE or "" in classes or len(set(classes)) < len(classes):
        raise DataError(f"{path} must name 2 to {IGNORE} different classes, one a line, with no empty line.")
    return classes
