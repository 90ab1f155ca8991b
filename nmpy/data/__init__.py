"""Reads data files by NM-TRAN's rules."""

from nmpy.data.dataset import CompartmentRules, DataRequirements, Dataset, EventItems
from nmpy.data.reader import read_dataset

__all__ = ["CompartmentRules", "DataRequirements", "Dataset", "EventItems", "read_dataset"]
