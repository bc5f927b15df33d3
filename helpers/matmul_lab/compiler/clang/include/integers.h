// Functions of whole numbers and of bits.
#pragma once

#define __LAB_LEAST_AND_MOST(least, most, T, A, B)                                       \
    __LAB T least(A a, B b) { return __builtin_elementwise_min((T)a, (T)b); }            \
    __LAB T most(A a, B b) { return __builtin_elementwise_max((T)a, (T)b); }
#define __LAB_MIN_MAX(T)                                                                 \
    __LAB_LEAST_AND_MOST(min, max, T, T, T)                                              \
    __LAB_LEAST_AND_MOST(min, max, unsigned T, unsigned T, unsigned T)                   \
    __LAB_LEAST_AND_MOST(min, max, unsigned T, T, unsigned T)                            \
    __LAB_LEAST_AND_MOST(min, max, unsigned T, unsigned T, T)                            \
    __LAB T abs(T a) { return __builtin_elementwise_abs(a); }
__LAB_MIN_MAX(int) __LAB_MIN_MAX(long) __LAB_MIN_MAX(long long)
__LAB_LEAST_AND_MOST(umin, umax, unsigned, unsigned, unsigned)
__LAB_LEAST_AND_MOST(llmin, llmax, long long, long long, long long)
__LAB_LEAST_AND_MOST(ullmin, ullmax, unsigned long long, unsigned long long, unsigned long long)
__LAB long labs(long a) { return abs(a); }
__LAB long long llabs(long long a) { return abs(a); }

__LAB int __popc(unsigned x) { return __builtin_popcount(x); }
__LAB int __popcll(unsigned long long x) { return __builtin_popcountll(x); }
__LAB int __clz(int x) { return __builtin_clzg((unsigned)x, 32); }
__LAB int __clzll(long long x) { return __builtin_clzg((unsigned long long)x, 64); }
__LAB int __ffs(int x) { return 32 - __clz(x & -(unsigned)x); }
__LAB int __ffsll(long long x) { return 64 - __clzll(x & -(unsigned long long)x); }
__LAB unsigned __brev(unsigned x) { return __builtin_bitreverse32(x); }
__LAB unsigned long long __brevll(unsigned long long x) { return __builtin_bitreverse64(x); }
__LAB int __hadd(int a, int b) { return (a & b) + ((a ^ b) >> 1); }
__LAB int __rhadd(int a, int b) { return (a | b) - ((a ^ b) >> 1); }

#define __LAB_OF_TWO(name, T, place, instruction)                                        \
    __LAB T name(T a, T b) {                                                             \
        asm(instruction " %0, %1, %2;" : "=" place(a) : place(a), place(b));             \
        return a;                                                                        \
    }
#define __LAB_OF_THREE(name, T, place, instruction)                                      \
    __LAB T name(T a, T b, T c) {                                                        \
        asm(instruction " %0, %1, %2, %3;" : "=" place(a) : place(a), place(b), place(c)); \
        return a;                                                                        \
    }
__LAB_OF_TWO(__mul24, int, "r", "mul24.lo.s32")
__LAB_OF_TWO(__umul24, unsigned, "r", "mul24.lo.u32")
__LAB_OF_TWO(__mulhi, int, "r", "mul.hi.s32")
__LAB_OF_TWO(__umulhi, unsigned, "r", "mul.hi.u32")
__LAB_OF_TWO(__mul64hi, long long, "l", "mul.hi.s64")
__LAB_OF_TWO(__umul64hi, unsigned long long, "l", "mul.hi.u64")
__LAB_OF_THREE(__sad, int, "r", "sad.s32")
__LAB_OF_THREE(__usad, unsigned, "r", "sad.u32")
__LAB_OF_THREE(__dp4a, int, "r", "dp4a.s32.s32")
__LAB_OF_THREE(__dp4a, unsigned, "r", "dp4a.u32.u32")
__LAB_OF_THREE(__funnelshift_l, unsigned, "r", "shf.l.wrap.b32")
__LAB_OF_THREE(__funnelshift_lc, unsigned, "r", "shf.l.clamp.b32")
__LAB_OF_THREE(__funnelshift_r, unsigned, "r", "shf.r.wrap.b32")
__LAB_OF_THREE(__funnelshift_rc, unsigned, "r", "shf.r.clamp.b32")
__LAB int __dp4a(char4 a, char4 b, int c) {
    return __dp4a(__builtin_bit_cast(int, a), __builtin_bit_cast(int, b), c);
}
__LAB unsigned __dp4a(uchar4 a, uchar4 b, unsigned c) {
    return __dp4a(__builtin_bit_cast(unsigned, a), __builtin_bit_cast(unsigned, b), c);
}
__LAB unsigned __byte_perm(unsigned a, unsigned b, unsigned choice) {
    return __nvvm_prmt(a, b, choice & 0x7777);
}

#define __LAB_SAME_BITS(name, To, From) __LAB To name(From x) { return __builtin_bit_cast(To, x); }
__LAB_SAME_BITS(__float_as_int, int, float)
__LAB_SAME_BITS(__float_as_uint, unsigned, float)
__LAB_SAME_BITS(__int_as_float, float, int)
__LAB_SAME_BITS(__uint_as_float, float, unsigned)
__LAB_SAME_BITS(__double_as_longlong, long long, double)
__LAB_SAME_BITS(__longlong_as_double, double, long long)
__LAB int __double2hiint(double x) { return __double_as_longlong(x) >> 32; }
__LAB int __double2loint(double x) { return __double_as_longlong(x); }
__LAB double __hiloint2double(int high, int low) {
    return __longlong_as_double((unsigned long long)high << 32 | (unsigned)low);
}
