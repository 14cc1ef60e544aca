find_package(Threads REQUIRED)
onnxsat_folder(discovery HOT USES optimizer PRIVATE Threads::Threads)
