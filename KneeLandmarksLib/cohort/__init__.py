"""Running on many films, and reviewing the results.

`run.detect_cohort` and `study_run.run_study` fill a results folder, `review.Review` steps through it and saves edits,
and `remeasure.measure_saved` measures saved points. Nothing is imported here, so that a run can start its workers
before it loads numpy.
"""
