// Catching a key that is used twice.
//
// Keys are told apart by their bits, as the program runs. So it makes no difference how one reached its second use:
// through indexing, a loop's closure, or another call of a jitted function.
#pragma once

#include <string_view>

#include "lisse/array.h"

namespace lisse {

// These take typed or raw keys, and do nothing unless reuse is being watched for.

// Throws KeyReuseError, when it runs, if the key has no use left.
void note_key_used(std::string_view function, const Array& key);
// Gives each key one use, or one more if equal keys have been made before. Returns them.
Array note_keys_made(Array keys);
// The same for copies of keys, which may have been made before the watch began.
Array note_keys_cloned(Array keys);

void forget_keys();

}  // namespace lisse
