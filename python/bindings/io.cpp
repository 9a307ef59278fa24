#include "files.h"
#include "flat.h"
#include "io/atomic_file.h"
#include "io/names.h"
#include "lisse/save.h"

namespace lisse::python {

std::string to_path(nb::handle path) {
  PyObject* bytes = nullptr;
  if (PyUnicode_FSConverter(path.ptr(), static_cast<void*>(&bytes)) == 0) throw nb::python_error();
  return nb::steal<nb::bytes>(bytes).c_str();
}

namespace {

using io::TensorFile;
using Names = std::vector<std::string>;

void bind_tensor_file(Scope& m) {
  const nb::class_<TensorFile> type(m.object(), "OpenFile", "What lisse.io.TensorFile wraps.");
  m.def("open_file", "(path: str | bytes | os.PathLike[str], mmap: bool | None, max_bytes: int | None) -> OpenFile",
        "Reads and checks the headers.",
        [](nb::handle path, std::optional<bool> mmap, std::optional<int64_t> max_bytes) {
          return TensorFile(to_path(path), {mmap, max_bytes.value_or(io::ReadOptions{}.max_bytes)});
        });
  Scope file(type);
  file.def("format", "(self) -> str", "Its format's name.", [](const TensorFile& self) { return self.format(); });
  file.def("metadata", "(self) -> dict[str, str]", "Its metadata.",
           [](const TensorFile& self) { return self.metadata(); });
  file.def("names", "(self) -> list[str]", "Its tensors' names.", [](const TensorFile& self) { return self.names(); });
  file.def("type", "(self, name: str) -> tuple[tuple[int, ...], DType, bool]", "A tensor's shape, dtype and weakness.",
           [](const TensorFile& self, const std::string& name) { return self.type(name); });
  file.def("read", "(self, name: str) -> Array", "A tensor.",
           [](const TensorFile& self, const std::string& name) { return self.read(name); });
  file.def("read_like",
           "(self, names: Sequence[str], shapes: Sequence[Shape], dtypes: Sequence[DTypeLike], strict: bool) "
           "-> list[Array | None]",
           "The tensors of these names, which must have these types.",
           [](const TensorFile& self, const Names& names, const std::vector<Shape>& shapes,
              const std::vector<DType>& dtypes, bool strict) {
             std::vector<ArrayType> types;
             for (size_t i = 0; i < names.size(); ++i) types.push_back({dtypes.at(i), shapes.at(i)});
             return detail::read_like(self, names, types, strict);
           });
}

const Registration io_names("io", [](Scope& m) {
  bind_tensor_file(m);
  m.def("tensor_names", "(paths: Sequence[Sequence[str]]) -> list[str]", "The names of the leaves at these paths.",
        io::tensor_names);
  m.def(
      "write_safetensors",
      "(path: str | bytes | os.PathLike[str], tensors: Iterable[tuple[str, Array]], metadata: dict[str, str]) -> None",
      "Writes a safetensors file, atomically.",
      [](nb::handle path, const io::NamedArrays& tensors, const io::Metadata& metadata) {
        io::write_safetensors(to_path(path), tensors, metadata);
      });
  m.def("write_atomically", "(path: str | bytes | os.PathLike[str], write: Callable[[int], object]) -> None",
        "Has `write` fill a draft, given its descriptor, and then puts that in the place of `path`.",
        [](nb::handle path, nb::handle write) {
          io::write_atomically(to_path(path), [&](const io::Descriptor& file) { write(file.number()); });
        });
  m.def("write_png", "(path: str | bytes | os.PathLike[str], image: ArrayLike) -> None",
        "Writes a picture of shape (height, width), or (height, width, channels) with 1 (grey), 3 (RGB) or 4 (RGBA) "
        "channels. Its values are uint8, or floats that are clipped to [0, 1].",
        [](nb::handle path, const ArrayLike& image) { io::write_png(to_path(path), image); });
  m.def("read_idx", "(path: str | bytes | os.PathLike[str], *, max_bytes: int | None = None) -> Array",
        "Reads an IDX file, the format of MNIST, plain or compressed with gzip. The array has the file's dtype.\n\n"
        "Raises FileError if the file is missing or damaged, holds less or more than its header says, or has more "
        "than 64 axes or `max_bytes` once decompressed (by default 16 GiB).",
        [](nb::handle path, std::optional<int64_t> max_bytes) {
          return io::read_idx(to_path(path), {.max_bytes = max_bytes.value_or(io::IdxOptions{}.max_bytes)});
        });
});

}  // namespace
}  // namespace lisse::python
