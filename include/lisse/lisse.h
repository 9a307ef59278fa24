// All of Lisse's C++ API.
#pragma once

#include "lisse/array.h"
#include "lisse/config.h"
#include "lisse/error.h"
#include "lisse/image.h"
#include "lisse/io.h"
#include "lisse/jit.h"
#include "lisse/lax.h"
#include "lisse/nn.h"
#include "lisse/numpy.h"
#include "lisse/ops.h"
#include "lisse/random.h"
#include "lisse/scipy/special.h"
#include "lisse/scipy/stats.h"
#include "lisse/stats.h"
#include "lisse/transforms.h"
#include "lisse/tree.h"
