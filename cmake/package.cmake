# What `cmake --install` puts in place: the program, and the package that find_package(onnxsat) reads.
include(CMakePackageConfigHelpers)

set(config_folder lib/cmake/onnxsat)
set_target_properties(onnxsat_api PROPERTIES EXPORT_NAME optimizer)
set_target_properties(onnxsat_egraph PROPERTIES EXPORT_NAME egraph)
# Otherwise CMake pads the search path with empty entries, which mean the current directory.
set_target_properties(onnxsat onnxsat_api PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON
                      BUILD_WITH_INSTALL_RPATH ON)
target_compile_features(onnxsat_api INTERFACE cxx_std_17)
target_compile_features(onnxsat_egraph INTERFACE cxx_std_20)

install(TARGETS onnxsat DESTINATION bin COMPONENT program)
install(TARGETS onnxsat_api EXPORT onnxsat DESTINATION lib COMPONENT sdk INCLUDES DESTINATION include)
# The engine's headers name each other as "egraph/...".
install(TARGETS onnxsat_egraph EXPORT onnxsat DESTINATION lib COMPONENT sdk
        INCLUDES DESTINATION include include/onnxsat)
install(FILES api/onnxsat.h DESTINATION include/onnxsat COMPONENT sdk)
foreach(header analysis derivation egraph explanation ids language pattern pattern_rewrite runner
               tree_extractor)
  install(FILES egraph/${header}.h DESTINATION include/onnxsat/egraph COMPONENT sdk)
endforeach()

install(EXPORT onnxsat NAMESPACE onnxsat:: FILE onnxsatTargets.cmake
        DESTINATION ${config_folder} COMPONENT sdk)
configure_package_config_file(cmake/onnxsatConfig.cmake.in onnxsatConfig.cmake
                              INSTALL_DESTINATION ${config_folder})
# Every release serves programs that were written for an earlier one.
write_basic_package_version_file(onnxsatConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/onnxsatConfig.cmake ${PROJECT_BINARY_DIR}/onnxsatConfigVersion.cmake
        DESTINATION ${config_folder} COMPONENT sdk)
