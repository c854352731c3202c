"""Files in and out: images, tables, labels and Slicer markups. A file that cannot be used raises `InputError`."""
