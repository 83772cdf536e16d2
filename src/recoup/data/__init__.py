"""Users' files in, checked columns out."""

from recoup.data.dataset import Dataset, load
from recoup.data.reading import Reading

__all__ = ["Dataset", "Reading", "load"]
