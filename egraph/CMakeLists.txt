onnxsat_folder(egraph HOT)
