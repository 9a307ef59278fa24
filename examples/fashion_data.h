// Reads Fashion-MNIST, which is by Han Xiao, Kashif Rasul and Roland Vollgraf (Zalando SE, MIT licence).
#pragma once

#include <lisse/lisse.h>
#include <unistd.h>

#include <string>

inline constexpr const char* kDataFolder = "/usr/share/datasets/fashion-mnist";

struct Data {
  lisse::Array images, labels;  // uint8[count, height, width] and int32[count]
  LISSE_FIELDS(images, labels);
};

// `prefix` is FOLDER/train or FOLDER/t10k.
inline Data read_data(const std::string& prefix) {
  using namespace lisse;
  const auto read = [](const std::string& path) {
    return io::read_idx(access(path.c_str(), F_OK) == 0 ? path : path + ".gz");
  };
  const Array images = read(prefix + "-images-idx3-ubyte"), labels = read(prefix + "-labels-idx1-ubyte");
  if (images.ndim() != 3 || images.size() == 0 || labels.shape() != Shape{images.dim(0)}) {
    throw ValueError(prefix + "-* must hold images and a label for each, not " + to_string(images.type()) + " and " +
                     to_string(labels.type()));
  }
  return {images, astype(labels, int32)};
}
