// The commonest of CUDA's named constants.
#pragma once
#define CUDART_INF_F __builtin_inff()
#define CUDART_INF __builtin_inf()
#define CUDART_NAN_F __builtin_nanf("")
#define CUDART_NAN __builtin_nan("")
#define CUDART_MAX_NORMAL_F __FLT_MAX__
#define CUDART_PI_F float(__lab::PI)
#define CUDART_PI __lab::PI
#define CUDART_LN2_F float(__lab::LN_2)
#define CUDART_L2E_F float(__lab::LOG2_E)
#define CUDART_SQRT_HALF_F float(__lab::ROOT_HALF)
