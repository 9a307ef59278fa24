// Training: batches of data, a step, and the loop round it.
#pragma once

#include "lisse/train/loader.h"
#include "lisse/train/step.h"
#include "lisse/train/trainer.h"
