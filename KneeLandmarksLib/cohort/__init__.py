"""Many films: runs that resume, the results folder that they fill, and the review of that folder.

`run.detect_cohort` fills a folder, `review.Review` steps through it and saves edits, and `remeasure.measure_saved`
makes one from saved points. Nothing is imported here, so that a run can start its workers before it loads numpy.
"""
