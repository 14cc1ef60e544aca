onnxsat_folder(egraph)
