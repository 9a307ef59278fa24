// Optimizers, schedules and losses, under the names that Optax gives them. See docs/optimizers.md.
#pragma once

#include "lisse/optim/derivatives.h"
#include "lisse/optim/lbfgs.h"
#include "lisse/optim/losses.h"
#include "lisse/optim/muon.h"
#include "lisse/optim/optimizer.h"
#include "lisse/optim/optimizers.h"
#include "lisse/optim/projections.h"
#include "lisse/optim/schedules.h"
#include "lisse/optim/transformations.h"
#include "lisse/optim/tree.h"
#include "lisse/optim/tree_utils.h"
#include "lisse/optim/wrappers.h"
