// Layers: structs of arrays that are called as functions, and that every transform takes as trees.
//
// Their fields, and the weights that they draw from a key, are Equinox's. A layer is written for one example; unless it
// says otherwise, its input may also have any number of leading batch axes.
#pragma once

#include "lisse/model.h"
#include "lisse/nn.h"
#include "lisse/nn/composite.h"
#include "lisse/nn/linear.h"
#include "lisse/nn/lora.h"
#include "lisse/nn/multihead.h"
#include "lisse/nn/normalization.h"
#include "lisse/nn/precision.h"
#include "lisse/nn/quantized.h"
#include "lisse/nn/recurrent.h"
#include "lisse/nn/spatial.h"
#include "lisse/nn/state.h"
