#include "lisse/io.h"

#include "bind.h"

namespace lisse::python {
namespace {

// The bytes of a str, bytes or os.PathLike, as open() would pass them to the system.
std::string to_path(nb::handle path) {
  PyObject* bytes = nullptr;
  if (PyUnicode_FSConverter(path.ptr(), static_cast<void*>(&bytes)) == 0) throw nb::python_error();
  return nb::steal<nb::bytes>(bytes).c_str();
}

const Registration registration("io", [](Scope& m) {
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
