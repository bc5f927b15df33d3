// A source may define macros, such as T or N, before it includes a header that has parameters of
// those names. Such a header begins with this one, and ends with restore_macros.h.
#pragma push_macro("T")
#undef T
#pragma push_macro("A")
#undef A
#pragma push_macro("B")
#undef B
#pragma push_macro("C")
#undef C
#pragma push_macro("D")
#undef D
#pragma push_macro("K")
#undef K
#pragma push_macro("M")
#undef M
#pragma push_macro("N")
#undef N
#pragma push_macro("COUNT")
#undef COUNT
#pragma push_macro("SIZE")
#undef SIZE
#pragma push_macro("HOLDS")
#undef HOLDS
#pragma push_macro("VALUE")
#undef VALUE
#pragma push_macro("MOST")
#undef MOST
