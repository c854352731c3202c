# What the real files of this name do has no bearing on which files are packaged.
