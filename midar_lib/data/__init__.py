"""Files become a data set of domains."""

from midar_lib.data.dataset import Dataset, Pixels, Samples
from midar_lib.data.load import load_dataset, read_sample, read_video

__all__ = ["Dataset", "Pixels", "Samples", "load_dataset", "read_sample", "read_video"]
