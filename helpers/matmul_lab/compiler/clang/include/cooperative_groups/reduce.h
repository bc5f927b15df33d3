// A reduction over a tile, whose result every thread of the tile gets.
#pragma once
#include <hide_macros.h>
#include "../cooperative_groups.h"

namespace cooperative_groups {

#define __LAB_OPERATOR(name, result) \
    template <class T> struct name { __LAB T operator()(T a, T b) const { return result; } };
__LAB_OPERATOR(plus, a + b) __LAB_OPERATOR(less, b < a ? b : a) __LAB_OPERATOR(greater, a < b ? b : a)
__LAB_OPERATOR(bit_and, a & b) __LAB_OPERATOR(bit_or, a | b) __LAB_OPERATOR(bit_xor, a ^ b)
#undef __LAB_OPERATOR

template <class Tile, class T, class Operator> __LAB T reduce(const Tile& tile, T value, Operator join) {
    for (unsigned bit = Tile::size() / 2; bit; bit /= 2) value = join(value, tile.shfl_xor(value, bit));
    return value;
}

}  // namespace cooperative_groups
#include <restore_macros.h>
