// The state of this process's errands, and the protocol that moves them on. It never waits.
//
// A process that begins an errand sends its data, and a note of its purpose, to each process that it involves. It takes
// another's data only once that one's next note matches. So two processes that disagree find out at once, and a wrong
// message is never read. Three or more can also wait in a circle, each for one that is busy with another: a question,
// passed along the waits, finds that out by coming back.
#pragma once

#include <deque>
#include <map>
#include <memory>

#include "runtime/job/errand.h"
#include "runtime/job/mpi.h"
#include "runtime/timeline.h"

namespace lisse::job {

using ErrandPtr = std::shared_ptr<Errand>;

// Why the processes can't go on together.
struct Failure {
  std::string summary, detail{}, hint{};
  bool is_hearsay = false;  // another process found it, and reports it too
};

// One thread uses it at a time. Its functions throw ValueError if MPI fails.
class Ledger {
 public:
  explicit Ledger(const Mpi& mpi);

  void begin(const ErrandPtr& errand);
  // Does what can be done now, and says whether that was anything.
  bool advance();
  bool is_busy() const { return !errands_.empty(); }
  // Whether some errand waits only for its data.
  bool is_moving_data() const;

  // Tells the other processes, unless there already is a failure. No errand ends after that.
  void fail(Failure failure);
  const std::optional<Failure>& failure() const { return failure_; }

  // From now on, a process that needs this one is a failure.
  void leave();
  // Whether all have left. The ledger is then of no more use.
  bool close_if_all_left();

 private:
  struct Note {
    enum class Kind : uint8_t { kPurpose, kFailure, kQuestion };
    Kind kind;
    int32_t sender = 0;
    uint64_t call = 0, whole = 0, data = 0;
    int64_t heard = 0;                        // of a question: the purposes that the sender has had from the receiver
    int64_t asker = 0, errand = 0, hops = 0;  // and where it began
    char text[1536]{};                        // is sent only as far as its end
  };
  struct Peer {
    std::deque<Note> purposes;
    std::deque<ErrandPtr> waiting;
    int64_t told = 0, heard = 0;
  };
  // What a request is for.
  struct Transit {
    ErrandPtr errand{};
    bool is_awaited = false;
    std::shared_ptr<const Note> note{};
  };

  void track(Mpi::Request request, Transit transit);
  void send(Note note, std::string_view text, int64_t process);
  void send(const ErrandPtr& errand, const Round& round, int tag);
  void receive(const ErrandPtr& errand, const Round& round, int tag, int64_t process);
  bool collect();
  void read(const Note& note);
  void match(int64_t process);
  bool move_on();
  void record(const Errand& errand);
  Errand* oldest_unmet() const;
  void ask_if_stuck();
  void pass_on(Note question, const Errand& stuck);

  const Mpi& mpi_;
  std::deque<ErrandPtr> errands_;
  int64_t begun_ = 0;
  std::map<int64_t, Peer> peers_;
  // The first request receives the next note, from any process.
  std::vector<Mpi::Request> requests_;
  std::vector<Transit> transits_;
  Note inbox_{};
  std::optional<Failure> failure_;
  bool has_left_ = false;
  std::vector<Mpi::Request> farewell_;
  std::map<std::pair<const char*, size_t>, StepDescriptionPtr> descriptions_;
  Errand::Time last_recorded_{};
};

}  // namespace lisse::job
