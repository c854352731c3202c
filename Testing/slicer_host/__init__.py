"""A stand-in for the Slicer application: slicer-core's real scene and slice view, and real Qt widgets.

`application.Application` patches PySide6 and fills `sys.modules` for good, so it needs a process of its own.
"""
