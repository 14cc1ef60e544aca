find_package(Z3 CONFIG REQUIRED)
find_package(Threads REQUIRED)

onnxsat_folder(verify USES rules runtime frontend tensor io PRIVATE z3::libz3 Threads::Threads)
target_include_directories(onnxsat_verify SYSTEM PRIVATE ${BOOST_INCLUDE_DIR})
