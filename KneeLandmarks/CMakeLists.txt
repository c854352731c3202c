set(MODULE_NAME KneeLandmarks)

knee_landmarks_list_files(MODULE_PYTHON_SCRIPTS MODULE_PYTHON_RESOURCES "KneeLandmarksSlicer/*" "Resources/*")

slicerMacroBuildScriptedModule(
  NAME ${MODULE_NAME}
  SCRIPTS ${MODULE_NAME}.py ${MODULE_PYTHON_SCRIPTS}
  RESOURCES ${MODULE_PYTHON_RESOURCES}
  WITH_GENERIC_TESTS
  )

if(BUILD_TESTING)
  slicer_add_python_unittest(SCRIPT ${MODULE_NAME}.py)
endif()
