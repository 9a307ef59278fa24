#include "lisse/profile.h"

#include "reports.h"

namespace lisse::python {
namespace {

nb::object start_profiler() {
  nb::object self = nb::inst_alloc(nb::type<Profiler>());
  new (nb::inst_ptr<Profiler>(self)) Profiler();
  nb::inst_mark_ready(self);
  return self;
}

nb::list kernels_of(const Profile& profile) {
  nb::list rows;
  for (const KernelTime& k : profile.kernels())
    rows.append(tuple_of(k.kind, k.operations, k.shapes, k.lines, k.calls, k.seconds, k.flops, k.bytes, k.scope));
  return rows;
}

const Registration profile_names("debug", [](Scope& m) {
  Scope profile(nb::class_<Profile>(m.object(), "Profile", "The times of the kernels that ran."));
  profile.def("kernels", "(self) -> list[tuple[Any, ...]]", "The fields of each KernelTime.", kernels_of);
  profile.def("seconds", "(self) -> float", "From the start to the stop.",
              [](const Profile& self) { return self.seconds(); });
  profile.def("table", "(self, rows: int) -> str", "The longest kernels.",
              [](const Profile& self, int64_t rows) { return self.table(rows); });
  profile.def("trace", "(self, path: bytes) -> None", "Writes a trace.",
              [](const Profile& self, const nb::bytes& path) { self.trace(path_of(path)); });

  Scope profiler(nb::class_<Profiler>(m.object(), "Profiler", "A profile that is being taken."));
  profiler.def("stop", "(self) -> Profile", "Ends it.", [](Profiler& self) { return self.stop(); });
  m.def("start_profiler", "() -> Profiler", "Begins to time kernels.", start_profiler);
});

}  // namespace
}  // namespace lisse::python
