// The C that a standalone library is given: its header, and the file that joins its parts.
#pragma once

#include <string>
#include <vector>

#include "lisse/shape.h"

namespace lisse::exporting {

struct Interface {
  struct Port {
    std::string name;
    ArrayType type;
  };

  std::string name;  // a C identifier
  std::string target;
  std::vector<Port> inputs, outputs;

  std::vector<std::string> public_symbols() const;
};

// `text` with an underscore for each run of other characters than letters and digits. It may be empty.
std::string identifier_from(std::string_view text);

std::string c_header(const Interface& library);
// It includes the header, and the file "recipe".
std::string c_source(const Interface& library, const std::vector<std::string>& kernels);

}  // namespace lisse::exporting
