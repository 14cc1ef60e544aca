#include <onnxsat/onnxsat.h>

#include <exception>
#include <iostream>

int main(int argc, char** argv) {
  if (argc != 3) {
    std::cerr << "usage: optimize_model IN OUT\n";
    return 2;
  }
  try {
    onnxsat::OptimizeOptions options;
    options.max_growth = 1.5;
    const onnxsat::OptimizeResult result = onnxsat::optimize_file(argv[1], argv[2], options);
    std::cout << result.nodes_before << " -> " << result.nodes_after << " operators, "
              << (result.checked ? "checked" : result.check_message) << '\n';
    return 0;
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
