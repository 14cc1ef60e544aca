find_package(GTest REQUIRED)

# One test program for each source folder, from tests/<folder>/*.cpp. A folder's tests may use any
# of our libraries that tests/<folder>/uses.txt lists, and the headers in tests/fixtures/.
file(GLOB folders RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} CONFIGURE_DEPENDS *)
foreach(folder ${folders})
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  if(NOT TARGET onnxsat_${folder} OR NOT sources)
    continue()
  endif()
  set(uses "")
  if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/${folder}/uses.txt)
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${folder}/uses.txt)
    file(STRINGS ${folder}/uses.txt uses)
    list(TRANSFORM uses PREPEND onnxsat_)
  endif()
  add_executable(${folder}_tests ${sources})
  onnxsat_compile_by_directory(${folder}_tests ${sources})
  target_link_libraries(${folder}_tests PRIVATE onnxsat_${folder} ${uses} GTest::gmock_main)
  target_include_directories(${folder}_tests PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
  # Tests spend far longer in the compiler than in their own code.
  target_compile_options(${folder}_tests PRIVATE -O0)
  onnxsat_warnings(${folder}_tests)
  add_test(NAME ${folder} COMMAND ${folder}_tests --gtest_brief=1
           WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
endforeach()
# The longest start first.
set_tests_properties(verify extract PROPERTIES COST 100)

option(ONNXSAT_FUZZ "Build the libFuzzer programs, which needs Clang" OFF)
if(ONNXSAT_FUZZ)
  add_subdirectory(fuzz)
endif()
