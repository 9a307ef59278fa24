// The chart of a run's losses.
#pragma once

#include "train/logs.h"

namespace lisse::train {

// An RGB picture of the losses against the step. The scale is logarithmic if they span more than a factor of 100.
Array loss_curve(std::vector<Point> training, std::vector<Point> validation);

}  // namespace lisse::train
