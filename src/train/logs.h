// A run's metrics on disk, as CSV and for TensorBoard. Logs are only appended to. Opening one at a checkpoint drops
// what was written after that step, so a resumed run leaves what an unbroken one would.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "io/descriptor.h"
#include "lisse/train/trainer.h"

namespace lisse::train {

struct Point {
  double x, y;
};

// A row for each step: `step,loss,accuracy`. The loss comes first, and the rest in the order of their names.
class CsvLog {
 public:
  CsvLog(const std::string& path, int64_t last_step);

  void add(int64_t step, const Values& values);
  void sync() const { file_.sync(); }
  // The loss against the step.
  std::vector<Point> losses() const;

 private:
  io::Descriptor file_;
  std::string header_;  // empty until there is one
};

class EventLog {
 public:
  EventLog(const std::string& path, int64_t last_step);

  // The tags are `group/name`.
  void add(int64_t step, const std::string& group, const Values& values) const;
  void sync() const { file_.sync(); }

 private:
  void add_event(int64_t step, const std::string& fields) const;

  io::Descriptor file_;
};

}  // namespace lisse::train
