"""Starting one job in an image, on one node or several, and watching its GPUs."""
