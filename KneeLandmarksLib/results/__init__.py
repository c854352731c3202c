"""A results folder: its database, its images, its remembered options, its key, and the files made from them.

`folder.ResultsFolder` opens one, and `publish.publish` writes its tables and its report.
"""
