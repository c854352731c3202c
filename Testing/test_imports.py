"""No file of the library imports itself by way of others, not even for its annotations."""

from graphlib import TopologicalSorter

import grimp


def test_no_files_import_each_other():
    graph = grimp.build_graph("KneeLandmarksLib", cache_dir=None)
    # The package itself names its public parts for type checkers, and imports none of them.
    modules = graph.modules - {"KneeLandmarksLib"}
    imports = {module: graph.find_modules_directly_imported_by(module) & modules for module in modules}
    assert set(TopologicalSorter(imports).static_order()) == modules  # CycleError names the files.
