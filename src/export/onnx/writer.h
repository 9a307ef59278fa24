// An exported function as an ONNX model.
#pragma once

#include "export/exported.h"
#include "onnx/model.h"

namespace lisse::exporting {

onnx::proto::Model to_onnx(const Exported::State& exported);

}  // namespace lisse::exporting
