option(ONNXSAT_WARNINGS_AS_ERRORS "Fail the build on a compiler warning" OFF)
set(ONNXSAT_HOT_FLAGS "" CACHE STRING "Further flags for the folders that hold inner loops")
set(ONNXSAT_EDITING "" CACHE STRING "Directories to compile file by file, and without optimizing")

function(onnxsat_warnings target)
  target_compile_options(${target} PRIVATE -Wall -Wextra -Wno-missing-field-initializers)
  # GCC takes the files of a unit for headers, and sees unset members in the copy of a variant.
  target_compile_options(${target} PRIVATE
                         "$<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage;-Wno-maybe-uninitialized>")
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

# Compiles the sources of each directory as one unit. Nearly all of a file's time goes to the standard
# library's headers and templates, which a unit reads and optimizes once; clang-tidy and the
# sanitizers' build gain alike. So names that are private to a file must differ within a directory.
function(onnxsat_compile_by_directory target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
  foreach(source ${ARGN})
    cmake_path(GET source PARENT_PATH directory)
    cmake_path(RELATIVE_PATH directory BASE_DIRECTORY ${PROJECT_SOURCE_DIR})
    string(MAKE_C_IDENTIFIER ${directory} unit)
    if(directory IN_LIST ONNXSAT_EDITING)
      set_source_files_properties(${source} PROPERTIES COMPILE_OPTIONS -O0)
    else()
      set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${unit})
    endif()
  endforeach()
endfunction()

# Makes the current folder the library onnxsat_<name>.
#   USES     folders of ours that its headers include
#   PRIVATE  outside libraries, which its headers must not include
#   HOT      it holds inner loops, which are worth the compiler's time
function(onnxsat_folder name)
  cmake_parse_arguments(ARG HOT "" "USES;PRIVATE" ${ARGN})
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
  list(FILTER sources EXCLUDE REGEX "/main\\.cpp$")
  add_library(onnxsat_${name} STATIC ${sources})
  onnxsat_compile_by_directory(onnxsat_${name} ${sources})
  onnxsat_include_root(onnxsat_${name} ${name})
  list(TRANSFORM ARG_USES PREPEND onnxsat_)
  target_link_libraries(onnxsat_${name} PUBLIC ${ARG_USES} PRIVATE ${ARG_PRIVATE})
  if(ARG_HOT)
    target_compile_options(onnxsat_${name} PRIVATE ${ONNXSAT_HOT_FLAGS})
  endif()
  onnxsat_warnings(onnxsat_${name})
endfunction()

# Writes `output`, for a source to include: the name and the text of each file that matches the
# pattern, as a list of pairs. `part` is how much of a file's name is kept: STEM or FILENAME.
function(onnxsat_embed_files output pattern part)
  file(GLOB files CONFIGURE_DEPENDS ${pattern})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${files})
  set(entries "")
  foreach(file ${files})
    cmake_path(GET file ${part} name)
    file(READ ${file} text)
    string(APPEND entries "{\"${name}\", R\"embedded(${text})embedded\"},\n")
  endforeach()
  file(CONFIGURE OUTPUT ${output} CONTENT "@entries@" @ONLY)
endfunction()
