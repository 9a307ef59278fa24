#include "base/lent_arguments.h"

namespace lisse {

bool& LentArguments::flag() {
  thread_local bool are_lent = false;
  return are_lent;
}

}  // namespace lisse
