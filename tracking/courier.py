"""The former name of `process.py`."""

from feint.tracking.process import OFFLINE, TrackingError

__all__ = ["OFFLINE", "TrackingError"]
