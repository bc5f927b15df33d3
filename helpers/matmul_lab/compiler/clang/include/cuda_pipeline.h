// Of this header, we have the functions whose names start with __pipeline.
#pragma once
#include "cuda_pipeline_primitives.h"
