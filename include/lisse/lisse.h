// All of Lisse's C++ API.
#pragma once

#include "lisse/array.h"
#include "lisse/config.h"
#include "lisse/error.h"
#include "lisse/io.h"
#include "lisse/jit.h"
#include "lisse/lax.h"
#include "lisse/nn.h"
#include "lisse/numpy.h"
#include "lisse/random.h"
#include "lisse/stats.h"
#include "lisse/transforms.h"
#include "lisse/tree.h"
