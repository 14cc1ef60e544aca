cmake_minimum_required(VERSION 3.28)
project(onnxsat VERSION 0.1.0 LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 23)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
# The folders also make up the shared library, which exports its API alone.
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

# GCC otherwise spends a sixth of its time collecting garbage.
add_compile_options($<$<CXX_COMPILER_ID:GNU>:--param=ggc-min-heapsize=1048576>)

include(CTest)
include(cmake/folders.cmake)

find_package(fmt REQUIRED)
# Before glibc 2.34, threads are a library of their own.
find_package(Threads REQUIRED)
link_libraries($<BUILD_INTERFACE:Threads::Threads>)

# Each folder may use only those before it.
foreach(folder io egraph extract tensor frontend runtime rules verify cost optimizer discovery specimen
               exporter audit api cli)
  add_subdirectory(${folder})
endforeach()
include(cmake/package.cmake)

add_subdirectory(bench/engine EXCLUDE_FROM_ALL)

if(BUILD_TESTING)
  add_subdirectory(tests)
endif()
