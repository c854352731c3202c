"""The one runner that trains every network. `task` says what it needs of a task, and `running.run_task` runs one."""
