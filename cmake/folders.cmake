option(ONNXSAT_WARNINGS_AS_ERRORS "Fail the build on a compiler warning" OFF)

function(onnxsat_warnings target)
  target_compile_options(${target} PRIVATE -Wall -Wextra -Wno-missing-field-initializers)
  set_target_properties(${target} PROPERTIES COMPILE_WARNING_AS_ERROR ${ONNXSAT_WARNINGS_AS_ERRORS})
endfunction()

# Gives the target an include root that holds nothing but a link to the current folder, so that
# including a folder that is not listed fails to compile.
function(onnxsat_include_root target name)
  set(root ${PROJECT_BINARY_DIR}/include/${name})
  file(MAKE_DIRECTORY ${root})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR} ${root}/${name} SYMBOLIC)
  target_include_directories(${target} PUBLIC $<BUILD_INTERFACE:${root}>)
endfunction()

# Makes the current folder the library onnxsat_<name>.
#   USES     folders of ours that its headers include
#   PRIVATE  outside libraries, which its headers must not include
function(onnxsat_folder name)
  cmake_parse_arguments(ARG "" "" "USES;PRIVATE" ${ARGN})
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
  list(FILTER sources EXCLUDE REGEX "/main\\.cpp$")
  add_library(onnxsat_${name} STATIC ${sources})
  onnxsat_include_root(onnxsat_${name} ${name})
  list(TRANSFORM ARG_USES PREPEND onnxsat_)
  target_link_libraries(onnxsat_${name} PUBLIC ${ARG_USES} PRIVATE ${ARG_PRIVATE})
  onnxsat_warnings(onnxsat_${name})
endfunction()
