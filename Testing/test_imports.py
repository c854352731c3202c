"""What the library's files import."""

import subprocess
import sys
from graphlib import TopologicalSorter
from pathlib import Path

import grimp


def test_no_files_import_each_other():
    """Not by way of others either, nor only for their annotations."""
    graph = grimp.build_graph("KneeLandmarksLib", cache_dir=None)
    # The package itself names its public parts for type checkers, and imports none of them.
    modules = graph.modules - {"KneeLandmarksLib"}
    imports = {module: graph.find_modules_directly_imported_by(module) & modules for module in modules}
    assert set(TopologicalSorter(imports).static_order()) == modules  # CycleError names the files.


def test_the_process_that_leads_a_run_leaves_the_decoders_to_its_workers():
    code = "import sys, KneeLandmarksLib.cohort.folder_run, KneeLandmarksLib.results.registering; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True, cwd=Path(__file__).parents[1]).split()
    assert "numpy" in loaded and not {"pydicom", "SimpleITK", "onnxruntime"} & set(loaded)
