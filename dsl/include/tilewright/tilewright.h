// Everything needed to write and launch a kernel.
#pragma once

#include "tilewright/cache.h"
#include "tilewright/control.h"
#include "tilewright/debug.h"
#include "tilewright/error.h"
#include "tilewright/kernel.h"
#include "tilewright/operations.h"
#include "tilewright/pointers.h"
#include "tilewright/reductions.h"
#include "tilewright/view.h"
