// The processes of a job, and arrays that span them.
#include "lisse/multihost.h"

#include "bind.h"
#include "runtime/host_exchanges.h"
#include "runtime/job/job.h"

namespace lisse::python {
namespace {

nb::list gather_bytes(const std::string& what, nb::handle own) {
  if (!PyBytes_Check(own.ptr())) throw WrongType("bytes", own);
  const auto given = nb::borrow<nb::bytes>(own);
  nb::list all;
  for (const std::string& bytes : all_gather_bytes(what, {given.c_str(), given.size()})) {
    all.append(nb::bytes(bytes.data(), bytes.size()));
  }
  return all;
}

const Registration multihost_names("multihost", [](Scope& m) {
  m.def("process_index", "() -> int", "Of this process.", [] { return process_index(); });
  m.def("process_count", "() -> int", "In the job.", process_count);
  m.def("process_of", "(device: int) -> int", "The process that holds a device.",
        [](int64_t device) { return process_index(Device{device}); });
  m.def("abandon", "(reason: str) -> None", "Ends the job, for an uncaught exception.",
        [](const std::string& reason) { job::abandon(reason); });
  m.def("sync_global_devices", "(name: str) -> None", "Waits for every process.",
        [](const std::string& name) { sync_global_devices(name); });
  m.def("all_gather_bytes", "(what: str, own: bytes) -> list[bytes]", "What each process gave.", gather_bytes);
  m.def("from_local_data", "(sharding: Any, local: ArrayLike, global_shape: Shape | None) -> Array",
        "An array of each process's part.", make_array_from_process_local_data);
  m.def("local_data", "(x: ArrayLike) -> Array", "This process's part.", process_local_data);
  m.def("process_allgather", "(x: ArrayLike, tiled: bool) -> Array", "The x of each process.", process_allgather);
  m.def("broadcast_one_to_all", "(x: ArrayLike, is_source: bool | None) -> Array", "The x of one process.",
        broadcast_one_to_all);
});

}  // namespace
}  // namespace lisse::python
