"""Finding the annotation files, the images and the splits of a dataset."""
