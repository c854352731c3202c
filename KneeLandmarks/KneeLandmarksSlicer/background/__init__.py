"""Work in child processes. Python threads starve in Slicer, and a child that crashes leaves the application running.

`process` and `worker` run in Slicer. `child` and `tasks` import neither slicer nor qt.
"""

# Names a file that Slicer deletes to stop the child.
LEASE_VARIABLE = "KNEE_LANDMARKS_LEASE"
