// What the kernels that split float32 know of a line, which is a row of A or a column of B.
// Exponents here are as a float stores them, with 127 added.
#pragma once
#include "early.cuh"

constexpr int SPAN = 512;  // values of k that one block of the survey reads

// The nonzero numbers in some of a line.
struct alignas(16) Survey {
    unsigned largest;  // the bits of the greatest magnitude. An infinity or a NaN tops any other.
    unsigned count;
    unsigned logs;    // the sum of their logarithms to base 2, in 128ths
    int finest;       // the exponent of the lowest bit that is set in any of them
};

// The worst of one matrix's lines, by each of six measures. Lines of zeros are left out.
enum Measure {
    HIGH,    // the exponent of its largest number
    LOW,     // 255 less that
    ZEROS,   // how many it has
    DEPTH,   // how many halvings its numbers lie below the largest, all added up
    WIDTH,   // the bits from the top of its largest number to the lowest that any has set
    COARSE,  // 255 less the same for a typical number
    MEASURES
};

struct Verdict {
    int is_ruled_out;  // if so, the plain kernels do the product
    int worst[2][MEASURES];  // of A and of B
};

__device__ inline float two_to_the(int power) { return __int_as_float((power + 127) << 23); }
