"""Folders that Kubernetes mounts."""

import os


def volume_data(folder: str) -> str:
    """A Kubernetes volume keeps its current files in a subfolder behind `..data`, and flips that to update them."""
    data = os.path.realpath(os.path.join(folder, "..data"))
    return data if os.path.dirname(data) == folder and os.path.isdir(data) else folder
