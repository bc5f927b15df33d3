// What the host's half needs of cuRAND's device API: the sizes of the states that it allocates.
#pragma once

#define LAB_STATE(name, bytes, alignment)                        \
    struct alignas(alignment) name { char opaque[bytes]; };      \
    typedef name name##_t;
LAB_STATE(curandStateXORWOW, 48, 8)
LAB_STATE(curandStateMRG32k3a, 48, 8)
LAB_STATE(curandStatePhilox4_32_10, 64, 16)
#undef LAB_STATE
typedef curandStateXORWOW curandState, curandState_t;
