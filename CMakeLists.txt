cmake_minimum_required(VERSION 3.16.3...3.19.7 FATAL_ERROR)

project(KneeLandmarks)

# The project has no public address yet. These are placeholders, and so is `scm_url` in Resources/KneeLandmarks.json.
# The catalogue's checker reads this file as text, so the addresses are written out in full.
set(EXTENSION_HOMEPAGE "https://example.invalid/SlicerKneeLandmarks")
set(EXTENSION_CATEGORY "Quantification")
set(EXTENSION_CONTRIBUTORS "The KneeLandmarks contributors")
set(EXTENSION_DESCRIPTION "Places anatomical landmarks on knee radiographs, measures joint-space width, and tracks landmarks through X-ray video. For research use.")
set(EXTENSION_ICONURL "https://example.invalid/SlicerKneeLandmarks/raw/main/Resources/KneeLandmarks.png")
set(EXTENSION_SCREENSHOTURLS "https://example.invalid/SlicerKneeLandmarks/raw/main/Resources/Screenshot.png")
set(EXTENSION_LICENSE_FILE "${CMAKE_CURRENT_SOURCE_DIR}/LICENSE")
set(EXTENSION_DEPENDS "NA")

find_package(Slicer REQUIRED)
include(${Slicer_USE_FILE})

# Only listed files are packaged, so the lists are made from the tree. Paths are relative to the calling folder.
function(knee_landmarks_list_files scripts_variable resources_variable)
  file(GLOB_RECURSE files RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" CONFIGURE_DEPENDS ${ARGN})
  list(FILTER files EXCLUDE REGEX "(^|/)(\\.|__pycache__/)")
  set(scripts ${files})
  list(FILTER scripts INCLUDE REGEX "\\.py$")
  list(FILTER files EXCLUDE REGEX "\\.py$")
  set(${scripts_variable} ${scripts} PARENT_SCOPE)
  set(${resources_variable} ${files} PARENT_SCOPE)
endfunction()

add_subdirectory(KneeLandmarks)

# The library goes beside the module, with pyproject.toml, from which the module reads the packages that it needs.
knee_landmarks_list_files(library_scripts library_resources "KneeLandmarksLib/*")
ctkMacroCompilePythonScript(
  TARGET_NAME KneeLandmarksLib
  SCRIPTS "${library_scripts}"
  RESOURCES "${library_resources};pyproject.toml;LICENSE"
  DESTINATION_DIR ${CMAKE_BINARY_DIR}/${Slicer_QTSCRIPTEDMODULES_LIB_DIR}
  INSTALL_DIR ${Slicer_INSTALL_QTSCRIPTEDMODULES_LIB_DIR}
  NO_INSTALL_SUBDIR
  )

include(${Slicer_EXTENSION_GENERATE_CONFIG})
include(${Slicer_EXTENSION_CPACK})
