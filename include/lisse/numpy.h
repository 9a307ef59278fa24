// The array library, with the names and the behaviour of jax.numpy. `lisse::sum` and `lisse::numpy::sum` are one.
#pragma once

#include "lisse/indexing.h"
#include "lisse/numpy/creation.h"
#include "lisse/numpy/elementwise.h"
#include "lisse/numpy/pieces.h"
#include "lisse/numpy/positions.h"
#include "lisse/numpy/products.h"
#include "lisse/numpy/reductions.h"
#include "lisse/numpy/sequences.h"
#include "lisse/numpy/sets.h"
#include "lisse/numpy/shapes.h"
#include "lisse/numpy/sorting.h"
#include "lisse/numpy/statistics.h"
#include "lisse/operators.h"
