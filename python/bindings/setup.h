// The steps that must come before any Registration runs, in this order.
#pragma once

#include "convert.h"

namespace lisse::python {

void import_numpy();
void install_host_hooks();
void create_function_type(nb::module_& core);
void create_array_type(nb::module_& core);

}  // namespace lisse::python
