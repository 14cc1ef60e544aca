find_package(Threads REQUIRED)
onnxsat_folder(discovery USES optimizer PRIVATE Threads::Threads)
