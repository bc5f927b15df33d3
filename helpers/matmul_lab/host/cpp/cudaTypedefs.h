// The types of the driver's functions that a program can ask for by name.
#pragma once
#include "cuda.h"

#define LAB_POINTER_TO(name, version) typedef decltype(&name) PFN_##name, PFN_##name##_v##version;
LAB_POINTER_TO(cuTensorMapEncodeTiled, 12000)
LAB_POINTER_TO(cuTensorMapReplaceAddress, 12000)
LAB_POINTER_TO(cuGetProcAddress, 12000)
LAB_POINTER_TO(cuGetErrorName, 6000)
LAB_POINTER_TO(cuGetErrorString, 6000)
#undef LAB_POINTER_TO
