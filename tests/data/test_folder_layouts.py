import re
import shutil
import subprocess
import sys

import pandas as pd
import pytest
from footage import clips_by_origin, numbers, write_image, write_images, write_video

from midar_lib.data import load_dataset
from midar_lib.data.files import listing
from midar_lib.errors import DataError, SettingError

NAMES = ["hall/cut/1.png", "hall/pour/2.png", "yard/cut/3.png", "yard/pour/4.png"]
posix_only = pytest.mark.skipif(sys.platform != "linux", reason="needs links and case-sensitive names")


def labelled(data):
    return [(row.domain, data.classes[row.label], row.split) for row in data.table.itertuples()]


def test_clutter_and_location_change_nothing(tmp_path):
    clean = load_dataset(write_images(tmp_path / "clean", *NAMES))
    assert labelled(clean) == [
        ("hall", "cut", ""),
        ("hall", "pour", ""),
        ("yard", "cut", ""),
        ("yard", "pour", ""),
    ]
    assert {origin: numbers(clip)[0] for origin, clip in clips_by_origin(clean).items()} == dict(
        zip(NAMES, range(4), strict=True)
    )
    root = write_images(tmp_path / ".hidden" / "cluttered", *NAMES)
    for name in [
        ".DS_Store",
        "hall/cut/._1.png",
        "hall/cut/Thumbs.db",
        "__MACOSX/hall/cut/1.png",
        "hall/.ipynb_checkpoints/1.png",
        "hall_train.txt",
    ]:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text("clutter")
    pd.testing.assert_frame_equal(
        load_dataset(root).table.drop(columns="place"), clean.table.drop(columns="place")
    )


def test_a_domain_does_not_depend_on_the_others(tmp_path):
    before = load_dataset(write_images(tmp_path, *NAMES)).table
    shutil.copy(tmp_path / NAMES[0], tmp_path / "yard/pour/copy.png")
    (tmp_path / NAMES[2]).rename(tmp_path / "yard/pour/3.png")
    pd.testing.assert_frame_equal(load_dataset(tmp_path).table[:2], before[:2])


def test_absent_and_respelled_classes_never_shift_labels(tmp_path, caplog):
    names = [
        "a/bake/1.PNG",
        "a/r\u00fchren/2.png",
        "a/Zest/3.png",
        "厨房 b/RU\u0308HREN/4 (1).Jpg",
        "厨房 b/zest/5.png",
    ]
    data = load_dataset(write_images(tmp_path, *names))
    assert data.classes == ("bake", "rühren", "zest")
    assert data.table.label.tolist() == [2, 0, 1, 1, 2]
    assert "厨房 b has no 'bake'" in caplog.text


@pytest.mark.parametrize("layout", ["{split}/real/train", "real/{split}/train"])
def test_the_split_level_is_above_or_below_the_domain(tmp_path, layout):
    write_images(
        tmp_path, *[f"{layout.format(split=split)}/1.png" for split in ("Training", "valid", "test")]
    )
    assert labelled(load_dataset(tmp_path)) == [
        ("real", "train", split) for split in ("train", "test", "val")
    ]


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["1.png"], "(?s){class}.*1.png"),
        ([*NAMES, "hall/5.png"], "(?s)domains of classes.*classes of one domain.*hall/5.png"),
        ([f"unzipped/{name}" for name in NAMES], "is the data in .*unzipped"),
        (["gta/images/1.png", "gta/labels/1.png"], "classes.txt"),
        ([], "no videos or images"),
        pytest.param(["hall/a/1.png", "hall/A/2.png"], "differ only in case", marks=posix_only),
    ],
)
def test_other_layouts_are_refused(tmp_path, names, message):
    with pytest.raises(DataError, match=message):
        load_dataset(write_images(tmp_path, *names))


def test_videos_and_images_do_not_mix(tmp_path):
    write_video(write_images(tmp_path, *NAMES) / "hall/cut/live.MOV", [0])
    with pytest.raises(DataError, match="(?s)mixes.*live.MOV"):
        load_dataset(tmp_path)


def test_unused_files_among_the_samples_are_reported(tmp_path, caplog):
    (write_images(tmp_path, *NAMES) / "hall/cut/5.raw").touch()
    load_dataset(tmp_path)
    assert "hall/cut/5.raw" in caplog.text


@posix_only
def test_links_are_followed_and_sources_left_untouched(tmp_path):
    def stamps():
        return {path: path.lstat().st_ctime_ns for path in tmp_path.rglob("*")}

    real, root = write_images(tmp_path / "real", *NAMES), tmp_path / "linked"
    root.mkdir()
    (root / "hall").symlink_to(real / "hall")
    (root / "loop").symlink_to(root)
    (real / NAMES[0]).chmod(0o444)
    before = stamps()
    assert load_dataset(root).table.origin.tolist() == NAMES[:2]
    assert stamps() == before
    (root / "yard").symlink_to(tmp_path / "unplugged")
    with pytest.raises(DataError, match="yard is a link to nothing"):
        load_dataset(root)


def test_copies_stay_together_and_leaks_are_reported(tmp_path, caplog):
    for number in range(10):
        for copy in "ab":
            write_image(tmp_path / f"hall/cut/{number}{copy}.png", number)
    write_image(tmp_path / "yard/cut/again.png", 3)
    data = load_dataset(tmp_path)
    assert "hall/cut/3a.png and yard/cut/again.png" in caplog.text
    for seed in range(5):
        train, val = (set(data.split("hall", part, seed).table.key) for part in ("train", "val"))
        assert (len(train), len(val), train & val) == (8, 2, set())


def test_a_file_in_two_given_splits(tmp_path, caplog):
    for split in ("train", "test"):
        write_image(tmp_path / f"hall/{split}/cut/1.png", 1)
    load_dataset(tmp_path)
    assert re.search(
        "in training and in testing.*: hall/test/cut/1.png and hall/train/cut/1.png", caplog.text
    )
    write_image(tmp_path / "hall/val/cut/2.png", 1)
    with pytest.raises(
        DataError, match="(?s)training and validation.*train/cut/1.png and hall/val/cut/2.png"
    ):
        load_dataset(tmp_path)


def test_too_many_files_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(listing, "MAX_SAMPLES", 3)
    with pytest.raises(DataError, match="more than 3"):
        load_dataset(write_images(tmp_path, *NAMES))


def test_what_load_dataset_takes(tmp_path):
    data = load_dataset(str(write_images(tmp_path, *NAMES)))
    assert load_dataset(data) is data
    kinds = [load_dataset(name).kind for name in (None, "toy:video", "toy:images", "toy:masks")]
    assert kinds == ["video", "video", "image", "segmentation"]
    with pytest.raises(SettingError, match="Did you mean 'toy:masks'"):
        load_dataset("toy:mask")
    with pytest.raises(DataError, match="does not exist"):
        load_dataset(tmp_path / "nowhere")
    with pytest.raises(DataError, match="neither a folder nor a CSV"):
        load_dataset(tmp_path / NAMES[0])


def test_images_need_no_video_libraries(tmp_path):
    code = "import sys, midar_lib.data as d; d.load_dataset(sys.argv[1])\n"
    code += "print({'av', 'decord', 'torch'} & set(sys.modules))"
    assert (
        subprocess.check_output([sys.executable, "-c", code, write_images(tmp_path, *NAMES)]).strip()
        == b"set()"
    )


def test_the_importers_load_only_with_files():
    code = "import sys, midar_lib.data.dataset, midar_lib.data.leaks\n"
    code += "print([name for name in sys.modules if 'data.files' in name])"
    assert subprocess.check_output([sys.executable, "-c", code]).strip() == b"[]"


def test_a_class_that_is_only_in_val_or_test_is_named(tmp_path, caplog):
    load_dataset(write_images(tmp_path, "A/train/cut/1.png", "A/val/pour/2.png", "A/test/mix/3.png"))
    assert "A has 'mix' only in test; A has 'pour' only in val" in caplog.text
