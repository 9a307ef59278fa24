#include "runtime/recipes.h"

#include "base/context.h"
#include "base/scopes.h"

namespace lisse::recipes {

// A library is given away, so it keeps no folder of its author's.
void transfer(Channel& channel, Location& where) {
  const char* path = unpack(where).line.file;
  std::string file = path == nullptr ? "" : path;
  file.erase(0, file.rfind('/') + 1);
  transfer_each(channel, file, where.line);
  if (where.file == nullptr && !file.empty()) where.file = intern_file_name(file);
}

void transfer(Channel& channel, Walk& walk) {
  Ints extents = walk.extents(), strides = walk.strides();
  transfer_each(channel, extents, strides);
  walk = {};
  for (size_t axis = 0; axis < extents.size(); ++axis) walk.append(extents[axis], strides[axis]);
}

void transfer(Channel& channel, Executable::Instruction& instruction) {
  channel.step(instruction.step);
  transfer(channel, instruction.arrays);
}

void transfer(Channel& channel, ExecutablePtr& executable) {
  if (executable == nullptr) executable = std::make_shared<Executable>();
  transfer(channel, const_cast<Executable&>(*executable));
}

}  // namespace lisse::recipes
